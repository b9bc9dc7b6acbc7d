// The Comet transports with nothing but the browser's own means, and no harecast.js.
// Each takes the bridge's URL and a query, calls `batch` with every {events, cursor},
// and settles when its connection ends or `signal` is aborted, which cleans up after it.

const RETRY_MS = 1000;
const SILENCE_MS = 5000; // over twice the `heartbeat` of the demo's bridge

const aborted = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));

async function readLines(url, signal, line) {
  const response = await fetch(url, { signal });
  if (!response.ok) throw new Error(`status ${response.status}`);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split('\n');
    rest = lines.pop();
    lines.forEach(line);
  }
}

// A batch is one line in both formats; multipart's delimiters and headers are the other lines.
const stream = (format) => (bridge, query, batch, signal) =>
  readLines(`${bridge}/stream?format=${format}&${query}`, signal, (line) => line[0] === '{' && batch(JSON.parse(line)));

export const transports = {
  ndjson: stream('ndjson'),
  multipart: stream('multipart'),

  // EventSource resumes by itself, but gives up after a status other than 200.
  sse: (bridge, query, batch, signal) =>
    new Promise((resolve) => {
      const source = new EventSource(`${bridge}/events?${query}`);
      for (const type of ['message', 'ready', 'gap', 'status', 'heartbeat', 'closed'])
        source.addEventListener(type, (event) => batch({ events: [JSON.parse(event.data)], cursor: event.lastEventId }));
      source.onerror = () => (source.readyState === EventSource.CLOSED ? resolve() : batch(null));
      aborted(signal).then(() => resolve(source.close()));
    }),

  socket: (bridge, query, batch, signal) =>
    new Promise((resolve) => {
      const socket = new WebSocket(`${bridge.replace('http', 'ws')}/ws?${query}`);
      socket.onmessage = ({ data }) => batch(JSON.parse(data));
      socket.onclose = resolve;
      aborted(signal).then(() => socket.close());
    }),

  async fetch(bridge, query, batch, signal) {
    for (;;) batch(await (await fetch(`${bridge}/poll?${query}`, { signal })).json());
  },

  async jsonp(bridge, query, batch, signal) {
    const callback = `harecast_${Math.random().toString(36).slice(2)}`;
    while (!signal.aborted) {
      const script = document.createElement('script');
      script.src = `${bridge}/poll?callback=${callback}&${query}`;
      const answer = new Promise((resolve, reject) => {
        window[callback] = resolve;
        script.onerror = reject;
      });
      document.head.append(script);
      batch(await answer.finally(() => delete window[callback] && script.remove()));
    }
  },

  // A frame has loaded when its response has ended. Only silence shows that it broke off.
  async iframe(bridge, query, batch, signal) {
    const frame = document.createElement('iframe');
    frame.hidden = true;
    frame.src = `${bridge}/stream?format=iframe&origin=${encodeURIComponent(location.origin)}&${query}`;
    await new Promise((resolve) => {
      let silence = setTimeout(resolve, SILENCE_MS);
      addEventListener('message', ({ source, data }) => {
        if (source !== frame.contentWindow) return;
        clearTimeout(silence);
        silence = setTimeout(resolve, SILENCE_MS);
        batch(data);
      }, { signal });
      frame.onload = resolve;
      aborted(signal).then(resolve);
      document.body.append(frame);
    });
    frame.remove();
  },
};

/**
 * Follows a subscription on one of `transports`, resuming by cursor, until `signal` is
 * aborted. `onState` hears "open" and "connecting".
 */
export async function follow(transport, bridge, parameters, { onEvent, onState, signal }) {
  const query = new URLSearchParams(parameters);
  while (!signal.aborted) {
    const attempt = new AbortController();
    const stop = () => attempt.abort();
    const batch = (answer) => {
      if (attempt.signal.aborted) return;
      onState(answer ? 'open' : 'connecting');
      if (!answer) return;
      if (answer.error) throw new Error(answer.message);
      answer.events.forEach((event) => onEvent(event));
      if (answer.cursor) query.set('cursor', answer.cursor);
    };
    signal.addEventListener('abort', stop);
    await transports[transport](bridge, query, batch, attempt.signal).catch((error) => signal.aborted || console.warn(error));
    signal.removeEventListener('abort', stop);
    stop();
    if (!signal.aborted) onState('connecting');
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS * (0.5 + Math.random())));
  }
}
