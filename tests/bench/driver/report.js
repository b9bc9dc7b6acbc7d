// A run's results as Markdown tables, one for each row.
import { format, percent } from './progress.js';

const COLUMNS = {
  server: (line) => line.server,
  figure: (line, unit) => !line.error && format(line.value, unit),
  spread: (line, unit) => line.spread?.map((value) => format(value, unit)).join(' to '),
  p99: (line) => line.p99 && format(line.p99, 's'),
  'CPU: server, generator, broker': (line) => line.cpu && Object.values(line.cpu).map(percent).join(', '),
  beside: (line, unit) => line.beside && `${line.beside.server} ${format(line.beside.value, unit)}`,
  ratio: (line) => line.ratio && format(line.ratio, '×'),
  met: (line) => ({ true: 'yes', false: '**no**' })[line.met],
  note: (line) => [line.error, line.flaw, line.note].filter(Boolean).join('; '),
};

const tableLine = (cells) => `| ${cells.join(' | ')} |`;

function table({ lines, unit }) {
  const cell = (line, name) => (COLUMNS[name](line, unit) || '').replace(/[|\n]/g, ' ').slice(0, 300);
  const names = Object.keys(COLUMNS).filter((name) => lines.some((line) => cell(line, name)));
  const body = lines.map((line) => names.map((name) => cell(line, name)));
  return [names, names.map(() => '---'), ...body].map(tableLine).join('\n');
}

function section(row) {
  const target = row.targetText ? ` Target: ${row.targetText}.` : '';
  return `### ${row.title}\n\nRow \`${row.name}\`.${target}\n\n${table(row)}`;
}

/** The scenarios furthest from the bare loop, which is where to profile next. */
function ranking(rows) {
  const lines = rows.filter((row) => row.unit === 's' && !row.target).flatMap((row) => row.lines);
  const worst = lines.filter((line) => line.ratio).sort((a, b) => b.ratio - a.ratio).slice(0, 8);
  const names = worst.map((line) => `${line.server} (${format(line.ratio, '×')})`);
  return worst.length > 0 ? [`Furthest from a bare loop of \`send\`: ${names.join('; ')}.`] : [];
}

export function markdown({ command, date, seconds, hardware, versions, warnings, rows }) {
  const judged = rows.flatMap((row) => row.lines).filter((line) => line.met !== undefined);
  const met = judged.filter((line) => line.met).length;
  const programs = Object.entries(versions).map((entry) => entry.join(' '));
  const parts = [
    `\`${command}\` on ${date}, in ${Math.round(seconds)} s. ${hardware}. ${programs.join(', ')}.`,
    ...warnings.map((warning) => `**${warning}**`),
    ...rows.map(section),
    ...ranking(rows),
    ...(judged.length > 0 ? [`${met} of ${judged.length} targets met.`] : []),
  ];
  return `${parts.join('\n\n')}\n`;
}
