// The operations board: 500 keys by `snapshot`, kept current by `latest`. A message only
// notes its value; the page is touched once a frame, where something changed.

import { $, element, painter, subscribe } from './page.js';

const HOT = 80;
const SHADES = ['#131f33', '#152842', '#173452', '#184463', '#175873', '#16707c', '#3f9c7c', '#c2b44a', '#f7953d', '#ff5c5c'];

const sites = new Map();
const servers = new Map();
const changed = new Set();
const series = { published: [], received: [], hot: [] };
let counts = { received: 0, sequence: 0 };
let before;
let unsubscribe;

function addInOrder(parent, node, name) {
  node.dataset.name = name;
  parent.insertBefore(node, [...parent.children].find((other) => other.dataset.name > name) ?? null);
}

function addSite(name) {
  const site = { mean: element('output', ''), tiles: element('div', 'tiles'), servers: [] };
  const heading = element('div', 'heading', element('h2', '', name.replace('-', ' ')), site.mean);
  addInOrder($('#sites'), element('section', 'card site', heading, site.tiles), name);
  return sites.set(name, site).get(name);
}

function addServer(topic) {
  const [, siteName, name] = topic.split(/[/.]/);
  const site = sites.get(siteName) ?? addSite(siteName);
  const text = new Text();
  const server = { text, tile: element('span', '', text), load: 0 };
  server.tile.title = topic;
  addInOrder(site.tiles, server.tile, name);
  site.servers.push(server);
  return servers.set(topic, server).get(topic);
}

const draw = painter(() => {
  for (const server of changed) {
    const shade = Math.floor(server.load / 10);
    server.text.data = server.load;
    if (shade === server.shade) continue;
    server.shade = shade;
    server.tile.style.background = SHADES[shade];
    server.tile.classList.toggle('bright', shade >= 6);
  }
  changed.clear();
});

function onChange({ topic, data }) {
  const server = servers.get(topic) ?? addServer(topic);
  server.load = data.load;
  counts.received++;
  counts.sequence = Math.max(counts.sequence, data.sequence);
  changed.add(server);
  draw();
}

function plot(name, value) {
  const values = (series[name] = [...series[name].slice(-59), value]);
  const top = 1.15 * Math.max(1, ...values, ...(name === 'hot' ? [] : series.published));
  const points = values.map((each, index) => `${(59 * index) / Math.max(1, values.length - 1)} ${20 - (20 * each) / top}`);
  $(`#${name}`).value = Math.round(value).toLocaleString('en');
  $(`#${name} + svg path`).setAttribute('d', `M-1 22V${20 - (20 * values[0]) / top}L${points.join('L')}H61V22`);
}

// The publisher numbers its messages, which tells the page how many it was spared.
function summarise() {
  const now = { ...counts, time: performance.now() };
  if (before?.sequence) {
    const seconds = (now.time - before.time) / 1000;
    plot('published', Math.max(0, now.sequence - before.sequence) / seconds);
    plot('received', (now.received - before.received) / seconds);
  }
  before = now;
  plot('hot', [...servers.values()].filter(({ load }) => load >= HOT).length);
  $('#keys').value = servers.size;
  for (const site of sites.values())
    site.mean.value = `${Math.round(site.servers.reduce((sum, { load }) => sum + load, 0) / site.servers.length)}%`;
}

// The snapshot that follows a gap overwrites every tile, so only the rates start again.
function follow() {
  const latest = Number($('#pace :checked').value);
  const reset = () => {
    counts = { received: 0, sequence: 0 };
    before = undefined;
  };
  unsubscribe?.();
  reset();
  unsubscribe = subscribe('fleet', { snapshot: true, ...(latest && { latest }) }, onChange, reset);
}

$('#scale').style.background = `linear-gradient(90deg, ${SHADES})`;
$('#pace').onchange = follow;
follow();
setInterval(summarise, 1000);
