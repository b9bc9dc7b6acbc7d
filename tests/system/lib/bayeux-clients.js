// The stock CometD and Faye clients behind one interface. This runs in Node and in pages alike.

const settled = (start) =>
  new Promise((resolve) => start((reply) => resolve(reply.successful ? 'ok' : (reply.error ?? 'failed'))));

function cometd({ CometD, AckExtension, ReloadExtension, TimeSyncExtension }, options, seen) {
  const client = new CometD();
  const extensions = { ack: AckExtension, reload: ReloadExtension, timesync: TimeSyncExtension };
  for (const name of options.extensions ?? []) client.registerExtension(name, new extensions[name]());
  for (const type of client.getTransportTypes()) if (type !== options.type) client.unregisterTransport(type);
  client.configure({ url: options.url, logLevel: 'warn', backoffIncrement: 10, maxBackoff: 50 });
  client.addListener('/meta/*', (reply) => seen.meta.push(reply));
  return {
    client,
    start: () => settled((done) => client.handshake({ ext: { token: options.token } }, done)),
    type: () => client.getTransport().type,
    subscribe: (channel) => settled((done) => client.subscribe(channel, (event) => seen.events.push([event.channel, event.data]), done)),
    publish: (channel, data) => settled((done) => client.publish(channel, data, done)),
    request: (target, data) => new Promise((resolve) => client.remoteCall(target, data, 60_000, (reply) => resolve(reply.data ?? reply.error))),
    stop: () => client.isDisconnected() || settled((done) => client.disconnect(done)),
  };
}

function faye(Faye, options, seen) {
  const client = new Faye.Client(options.url, { retry: 0.05 });
  const outcome = (promise) => promise.then(() => 'ok', String);
  if (options.type !== 'websocket') client.disable('websocket');
  if (options.type === 'callback-polling') client.disable('cross-origin-long-polling');
  client.addExtension({
    outgoing(message, next) {
      if (message.channel === '/meta/handshake') message.ext = { token: options.token };
      next(message);
    },
    incoming(message, next) {
      if (message.channel.startsWith('/meta/')) seen.meta.push(message);
      next(message);
    },
  });
  return {
    client,
    start: () => new Promise((resolve) => client.connect(() => resolve('ok'))),
    type: () => client._dispatcher.connectionType,
    subscribe: (channel) => outcome(client.subscribe(channel).withChannel((name, data) => seen.events.push([name, data]))),
    publish: (channel, data) => outcome(client.publish(channel, data)),
    request: (target, data) =>
      new Promise((resolve) => client.subscribe(`/service${target}`, resolve).then(() => client.publish(`/service${target}`, data))),
    stop: () => outcome(client.disconnect() ?? Promise.resolve()),
  };
}

/** `options`: library ("cometd" or "faye"), url, type, token, and CometD's extensions by name. */
export function makeClient(libraries, options) {
  const seen = { events: [], meta: [] };
  const client = { cometd, faye }[options.library](libraries[options.library], options, seen);
  return { ...client, events: () => seen.events, meta: () => seen.meta };
}
