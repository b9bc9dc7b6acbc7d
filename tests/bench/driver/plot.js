// A run's results as an SVG of bars. Each row has a linear scale of its own, from zero.
import { format } from './progress.js';

const [WIDTH, LEFT, BAR, LINE] = [860, 230, 490, 20];
const COLOURS = { ours: '#0b6e99', missed: '#c2571a', peer: '#9aa3ab' };

const escape = (string) => string.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const text = (x, y, string, more = '') => `<text x="${x}" y="${y}" ${more}>${escape(string)}</text>`;

function bar(line, y, width, unit) {
  const colour = !line.ours ? COLOURS.peer : line.met === false ? COLOURS.missed : COLOURS.ours;
  const ratio = line.ratio ? ` (${format(line.ratio, '×')})` : '';
  return [
    text(LEFT - 8, y + 12, line.server, 'text-anchor="end"'),
    `<rect x="${LEFT}" y="${y}" width="${width}" height="15" fill="${colour}"/>`,
    text(LEFT + width + 6, y + 12, format(line.value, unit) + ratio),
  ];
}

export function plot({ rows, hardware }) {
  const parts = [text(12, 22, `${hardware}. Blue: Harecast. Orange: target missed. Grey: peers.`)];
  let y = 56;
  for (const row of rows) {
    const lines = row.lines.filter((line) => !line.error);
    const longest = Math.max(...lines.map((line) => line.value));
    const better = row.unit === '/s' ? 'more' : 'less';
    parts.push(text(12, y, `${row.title} (${better} is better)`, 'font-weight="bold"'));
    y += 10;
    for (const line of lines) {
      parts.push(...bar(line, y, Math.max(1, Math.round((BAR * line.value) / longest)), row.unit));
      y += LINE;
    }
    y += 26;
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y}" \
viewBox="0 0 ${WIDTH} ${y}" font-family="sans-serif" font-size="12" fill="#1d2329">
<rect width="100%" height="100%" fill="#fff"/>
${parts.join('\n')}
</svg>\n`;
}
