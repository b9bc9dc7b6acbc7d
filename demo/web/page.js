// What both pages share: the connection, the transport picker, and the state beside it.

import { follow, transports } from './plain.js';

const NAMES = {
  auto: 'Automatic',
  websocket: 'WebSocket',
  poll: 'Long polling',
  sse: 'EventSource',
  socket: 'Bare WebSocket',
  fetch: 'Bare long polling',
  ndjson: 'Streamed fetch',
  multipart: 'Multipart',
  iframe: 'Hidden iframe',
  jsonp: 'JSONP',
};

export const $ = (selector) => document.querySelector(selector);

/** Makes an element. Strings among `children` become text, never markup. */
export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export const settings = await (await fetch('settings.json')).json();
const { connect } = await import(`${settings.bridge}/harecast.js`);

const asked = new URLSearchParams(location.search).get('transport');
const chosen = Object.hasOwn(NAMES, asked) ? asked : 'auto';
const plain = chosen in transports;

export const client = connect(settings.bridge, {
  transport: plain ? 'auto' : chosen,
  heartbeat: 2000,
  token: async () => (await fetch('token', { method: 'POST' })).text(),
});

function showState(state) {
  $('#state').dataset.state = state;
  $('#state').textContent = state === 'open' ? `Live · ${NAMES[plain ? chosen : client.transport]}` : 'Reconnecting…';
}

/**
 * Subscribes on the chosen transport, and returns the function that ends the subscription.
 * `reset` is called after a gap, before the state is sent afresh.
 */
export function subscribe(topic, options, handler, reset) {
  if (!plain) return client.subscribe(topic, handler, options).on('gap', reset).close;
  const stop = new AbortController();
  const parameters = Object.entries(options).map(([name, value]) => [name, Number(value)]);
  const onEvent = (event) => (event.topic ? handler(event) : event.type === 'gap' && reset());
  follow(chosen, settings.bridge, [['topic', topic], ...parameters], { onEvent, onState: showState, signal: stop.signal });
  return () => stop.abort();
}

/** Returns a function that asks for one call of `draw` before the next frame. */
export function painter(draw) {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    requestAnimationFrame(() => {
      due = false;
      draw();
    });
  };
}

if (!plain) client.on('state', showState);
for (const [value, name] of Object.entries(NAMES))
  $(value in transports ? '#plain' : '#library').append(new Option(name, value, false, value === chosen));
$('#transport').onchange = ({ target }) => (location.search = `transport=${target.value}`);
$('#crash').onclick = async ({ target }) => {
  target.disabled = true;
  await fetch('crash', { method: 'POST' }).finally(() => (target.disabled = false));
};
