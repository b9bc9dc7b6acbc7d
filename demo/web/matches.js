// The match page: scores by snapshot, commentary by `recent`, and the three ways back
// (publish, request and reply, a work feed).

import { $, client, element, painter, settings, subscribe } from './page.js';

const LINES_KEPT = 40;
const KINDS = { goal: 'Goal', save: 'Save', card: 'Card', corner: 'Corner', report: 'Reporter', review: 'Review', terminal: 'Terminal' };

const scores = new Map();
const commentary = new Map();
let selected = '1';
let trail = [];
let duty;
let incident;

const matchOf = (topic) => topic.split('.')[1];
const clock = ({ over, minute }) => (over ? 'Full time' : `${minute}′`);

function crest({ name, colour }) {
  const node = element('span', 'crest', name.replace(/[^A-Z]/g, ''));
  node.style.setProperty('--team', colour);
  return node;
}

// The buttons last, so that a click or the focus survives the next score.
function drawFixture(id, score) {
  let button = document.getElementById(`fixture-${id}`);
  if (!button) {
    button = Object.assign(element('button', 'card fixture'), { id: `fixture-${id}`, onclick: () => select(id) });
    $('#fixtures').append(...[...$('#fixtures').children, button].sort((a, b) => a.id.localeCompare(b.id)));
  }
  button.ariaPressed = id === selected;
  button.style.setProperty('--played', `${score.minute / 0.9}%`);
  button.replaceChildren(
    ...score.teams.flatMap((team) => [crest(team), element('span', 'name', team.name), element('b', '', team.goals.length)]),
    element('time', '', score.over ? 'FT' : clock(score)),
  );
}

function drawMatch(score) {
  const [home, away] = score.teams.map((team) => {
    const scorers = team.goals.map(({ number, minute }) => `No.\u00a0${number}\u00a0(${minute}′)`).join(', ');
    return element('div', 'team', crest(team), element('h3', '', team.name), element('p', '', scorers));
  });
  const result = element('b', '', score.teams.map(({ goals }) => goals.length).join(' – '));
  $('#scoreboard').replaceChildren(home, element('div', 'result', result, element('time', '', clock(score))), away);
  $('.match').style.setProperty('--home', score.teams[0].colour);
  $('.match').style.setProperty('--away', score.teams[1].colour);

  const spot = [score.ball[0] * 105, score.ball[1] * 50];
  if (String(spot) !== String(trail.at(-1))) trail = [...trail.slice(-5), spot];
  $('#trail').setAttribute('points', trail.slice(0, -1).join(' '));
  $('#ball').style.transform = `translate(${spot[0]}px, ${spot[1]}px)`;
}

const drawScores = painter(() => {
  for (const [id, score] of scores) drawFixture(id, score);
  if (scores.has(selected)) drawMatch(scores.get(selected));
});

function onCommentary({ topic, data }) {
  const id = matchOf(topic);
  const { minute = scores.get(id)?.minute, kind = 'terminal', text = typeof data === 'string' ? data : JSON.stringify(data) } = Object(data);
  const label = Object.hasOwn(KINDS, kind) ? element('span', 'tag', KINDS[kind]) : '';
  const line = element('li', '', element('time', '', minute ? `${minute}′` : ''), element('p', '', label, String(text)));
  line.dataset.kind = kind;
  commentary.set(id, [line, ...(commentary.get(id) ?? [])].slice(0, LINES_KEPT));
  if (id !== selected) return;
  $('#lines').prepend(line);
  $('#lines').children[LINES_KEPT]?.remove();
}

async function askForStatistics() {
  const id = selected;
  try {
    const { minute, stats } = await client.request(`matches/stats.${id}`, {}, { timeout: 5 });
    if (id !== selected) return;
    $('#asked').value = `as of ${minute}′`;
    $('#stats').replaceChildren(...Object.entries(stats).map(([name, [home, away]]) => {
      const row = element('div', '', element('b', '', home), element('span', '', name), element('b', '', away), element('i', ''));
      row.style.setProperty('--share', `${home + away ? (100 * home) / (home + away) : 50}%`);
      return row;
    }));
  } catch (error) {
    $('#asked').value = error.message;
  }
}

/** Resolves to whether the broker took the line. */
async function comment(id, kind, text) {
  try {
    await client.publish(`matches/match.${id}.commentary`, { minute: scores.get(id)?.minute, kind, text });
    $('#refusal').value = '';
    return true;
  } catch (error) {
    $('#refusal').value = `Not published: ${error.message}`;
    return false;
  }
}

function drawReview(note) {
  if (!incident) {
    const idle = duty ? 'Waiting for an incident…' : 'Go on duty in two tabs: each incident goes to one of them, and to the other if that one leaves.';
    return $('#review').replaceChildren(element('p', '', note ?? idle));
  }
  const { match, minute, text } = incident.data;
  const verdicts = ['Foul', 'Fair'].map((verdict) => {
    const button = element('button', '', verdict);
    button.onclick = async () => {
      const judged = incident;
      if (!(await comment(String(match), 'review', `${verdict}, says the review of ${text}.`))) return;
      judged.ack();
      if (incident === judged) incident = undefined;
      select(String(match));
      drawReview();
    };
    return button;
  });
  $('#review').replaceChildren(element('p', 'incident', `${minute}′ Judge ${text}.`), ...verdicts);
}

function select(id) {
  selected = id;
  trail = [];
  $('#lines').replaceChildren(...(commentary.get(id) ?? []));
  $('#command').textContent = `amqp-publish -u ${settings.broker} -e sport -r match.${id}.commentary -b 'Come on!'`;
  drawScores();
  askForStatistics();
}

$('#ask').onclick = askForStatistics;
$('#copy').onclick = () => navigator.clipboard.writeText($('#command').textContent);
$('#report').onsubmit = async (event) => {
  event.preventDefault();
  if (await comment(selected, 'report', event.target.text.value)) event.target.reset();
};
$('#duty').onchange = ({ target }) => {
  duty?.close();
  duty = incident = undefined;
  if (target.checked) {
    const onIncident = (message) => {
      incident = message;
      drawReview();
    };
    duty = client.subscribe('reviews', onIncident, { prefetch: 1 });
    for (const type of ['error', 'closed']) duty.on(type, (error) => drawReview(error.message));
  }
  drawReview();
};

subscribe('matches/match.*.score', { snapshot: true }, ({ topic, data }) => {
  if (data?.teams) scores.set(matchOf(topic), data);
  drawScores();
}, () => scores.clear());
subscribe('matches/match.*.commentary', { recent: 4 * LINES_KEPT }, onCommentary, () => {
  commentary.clear();
  $('#lines').replaceChildren();
});
select(selected);
drawReview();
