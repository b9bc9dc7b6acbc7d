// STOMP with the real stompjs in Node, and with a bare socket for the protocol's edges.
import { Versions } from '@stomp/stompjs';
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import vm from 'node:vm';
import { gzipSync } from 'node:zlib';
import { ROOT, each, freshVhost, publicFeed, publishAndSettle, startBridge, startRelay, tempDir, until } from '../lib/index.js';
import { connectStomp, makeStompClient, openStompSocket } from '../lib/stomp.js';
import { AUDIENCE, ISSUER, authSection, makeKey, makeToken, secondsFromNow, startSite } from '../lib/tokens.js';

const CONNECT = 'CONNECT\naccept-version:1.2\n\n\0';
const together = { concurrency: true };
const asUser = (sub, claims) => ({ connectHeaders: { passcode: makeToken({ sub, ...claims }) } });
const numbers = (count) => Array.from({ length: count }, (_, n) => String(n));

function workFeed(name) {
  return `feed "${name}" { mode = "work" allow { subscribe = "#" publish = "#" } }\n`;
}

/** Runs the guide's lines that resume by cursor. */
function followAsDocumented(t, target, destination) {
  const guide = readFileSync(path.join(ROOT, 'docs/stomp.md'), 'utf8');
  const client = makeStompClient(t, target, { reconnectDelay: 20 });
  const seen = [];
  const show = (message) => seen.push(message.body);
  const context = vm.createContext({ client, destination, show, startOver: () => seen.push('gap') });
  vm.runInContext(guide.match(/```js\n(let cursor[^]*?)```/)[1], context);
  client.activate();
  return { seen, cursor: () => vm.runInContext('cursor', context) };
}

async function assertEnds(stomp, error, message) {
  const frame = await stomp.errors.next();
  assert.equal(frame.headers.error, error);
  assert.match(frame.headers.message, message);
  await stomp.closed();
  return frame;
}

async function delivery(t, vhost, bridge) {
  await each(t, ['1.0', '1.1', '1.2'], async (t, version) => {
    const stomp = await connectStomp(t, bridge, { stompVersions: new Versions([version]), path: '/ws' });
    assert.equal(stomp.connected.headers.version, version);
    const key = `v${version}`;
    const messages = await stomp.listen(`/exchange/m/${key}`);
    const bodies = [
      ['one\r\ntwo\rthree\n\nid: 9\n'],
      ['{\r\n "id":9007199254740993,"p":1.10}', { contentType: 'application/json' }],
      [Buffer.from([0xff, 0, 0xfe])],
      ['\0\nMESSAGE\n\nforged\0'],
      [gzipSync('packed'), { contentEncoding: 'gzip' }],
      ['€'.repeat(100_000)],
      ['{"cut":', { contentType: 'application/json' }],
      [''],
      ['dead', { headers: { 'x-death': [{ count: 1 }] } }],
      ['\ufeff</script><!--\u2028'],
    ];
    await vhost.publishAll('m', bodies.map((body) => [key, ...body]));
    for (const [body, options] of bodies) {
      const { binaryBody, headers } = await messages.next();
      assert.ok(Buffer.from(body).equals(binaryBody));
      assert.equal(headers.destination, `/exchange/m/${key}`);
      assert.equal(headers['content-type'], options?.contentType);
      assert.equal(headers['content-encoding'], options?.contentEncoding);
    }
  });
}

async function headersOnTheWire(t, vhost, bridge) {
  const escaped = { '1.0': [], 1.1: ['region:a\\cb\\nc\\\\'], 1.2: ['region:a\\cb\\nc\\\\', 'note:\\r'] };
  await each(t, Object.keys(escaped), async (t, version) => {
    const socket = await openStompSocket(t, bridge);
    const key = `h${version}`;
    socket.send(`STOMP\naccept-version:${version}\n\n\0SUBSCRIBE\nid:s\ndestination:/exchange/m/${key}\nreceipt:r\n\n\0`);
    await socket.frames.take(2);
    const headers = { destination: 'x', subscription: 'x', 'content-length': 1, cursor: 'x', hidden: 'x' };
    await vhost.publish('m', key, Buffer.from([0xff, 0]), { headers: { ...headers, region: 'a:b\nc\\', note: '\r' } });
    await vhost.publish('m', key, 'text', { headers: { region: 'a\0b' } });
    const [first, second] = await socket.frames.take(2);
    const lines = (frame) => frame.split('\n\n')[0].replace(/^(message-id|cursor):(s@@)?m\.[0-9a-f.]+(\.h[0-9a-f]+)?$/gm, '$1').split('\n');
    const own = ['MESSAGE', 'subscription:s', `destination:/exchange/m/${key}`, 'message-id', 'redelivered:false', 'cursor'];
    assert.deepEqual(lines(first).sort(), [...own, 'content-length:2', ...escaped[version]].sort());
    assert.deepEqual(lines(second), [...own, 'content-length:4']);
    assert.deepEqual(socket.binary, [first]);
  });
}

async function sharedFrames(t, vhost, bridge) {
  const ways = [
    ['/topic/shared', { id: 'sub-0' }],
    ['/topic/shared', { id: 'sub-1' }],
    ['/topic/shared', { id: 'sub-0', ack: 'client' }],
    ['/topic/shared', { id: 'a:long\nid' }],
    ['/exchange/first/shared', { id: 'sub-0' }],
  ];
  const readers = await Promise.all(
    [...ways, ...ways, ...ways].map(async (way) => [await (await connectStomp(t, bridge)).listen(...way), ...way]),
  );
  await vhost.publishAll('amq.topic', numbers(300).map((n) => ['shared', n]));
  for (const [messages, destination, { id, ack }] of readers) {
    const got = (await messages.take(300)).map(({ body, headers }) => [body, headers.destination, headers.subscription, 'ack' in headers]);
    assert.deepEqual(got, numbers(300).map((n) => [n, destination, id, Boolean(ack)]));
  }
}

async function subscriptions(t, vhost, bridge) {
  const stomp = await connectStomp(t, bridge, { connectHeaders: { login: 'guest', passcode: 'guest' } });
  const wide = await stomp.listen('/exchange/m/a.*');
  const narrow = await stomp.listen('/exchange/m/a.b', { ack: 'client' });
  const odd = await stomp.listen('/exchange/m/a.*.b');
  const empty = await stomp.listen('/exchange/m/');
  const whole = await stomp.listen('/exchange/fan');
  await vhost.publishAll('m', [['a.b', '1'], ['a..b', '2'], ['', '3']]);
  await vhost.publish('fan', 'any.key', '4');
  const [one, other] = [await wide.next(), await narrow.next()];
  assert.deepEqual([one.body, other.body, ...(await odd.bodies(1)), ...(await whole.bodies(1))], ['1', '1', '2', '4']);
  assert.notEqual(one.headers['message-id'], other.headers['message-id']);
  assert.equal((await empty.next()).headers.destination, '/exchange/m');

  await stomp.receipt((headers) => other.nack(headers));
  await stomp.receipt((headers) => narrow.unsubscribe(headers));
  const strays = [];
  stomp.client.onUnhandledMessage = (message) => strays.push(message);
  await vhost.publishAll('m', [['a.b', '5'], ['a.c', 'x'.repeat(400_001)]]);
  const [fifth, large] = await wide.take(2);
  assert.deepEqual([fifth.body, large.body, large.headers['too-large']], ['5', '', 'true']);
  await stomp.receipt((headers) => stomp.client.unsubscribe('unknown', headers));
  assert.deepEqual([...narrow.items, ...strays], []);
}

async function history(t, vhost, bridge) {
  await publishAndSettle(t, vhost, bridge, 'm', [['s.1', 'old'], ['s.2', 'two', { headers: { region: 'n' } }], ['s.1', 'one']]);
  const stomp = await connectStomp(t, bridge);
  const before = async (headers) => (await stomp.listen('/exchange/m/s.*', headers)).items;
  const snapshot = await before({ snapshot: 'true' });
  assert.deepEqual(snapshot.map(({ body, headers }) => [body, headers.snapshot]), [['two', 'true'], ['one', 'true']]);
  const bodies = async (headers) => (await before(headers)).map((message) => message.body);
  assert.deepEqual(await bodies({ snapshot: '1', cursor: snapshot[0].headers.cursor }), ['one']);
  assert.deepEqual(await bodies({ recent: '3' }), ['old', 'two', 'one']);
  assert.deepEqual(await bodies({ recent: '3', latest: '100' }), ['old', 'two', 'one']);
  assert.deepEqual(await bodies({ recent: '3', where: 'region:n' }), ['two']);

  stomp.client.subscribe('/exchange/m/s.*', assert.fail, { id: 'lost', cursor: 'm.1.1', snapshot: '1' });
  const { headers } = await assertEnds(stomp, 'gap', /gap \(reset\) in feed m/);
  assert.equal(headers.subscription, 'lost');
  const again = await (await connectStomp(t, bridge)).listen('/exchange/m/s.*', { cursor: headers.cursor, snapshot: '1' });
  assert.deepEqual(await again.bodies(2), ['two', 'one']);
}

async function resuming(t, vhost, bridge) {
  const relay = await startRelay(t, bridge.port);
  const { seen, cursor } = followAsDocumented(t, relay, '/exchange/m/resumed');
  await until(cursor, 'the first cursor');
  for (let round = 0; round < 5; round++) {
    if (round === 0) relay.cut();
    else relay.cutAfter(500 * round);
    await vhost.publishAll('m', numbers(20).map((n) => ['resumed', String(20 * round + Number(n))]));
    await until(() => seen.length >= 20 * (round + 1), () => `round ${round}: ${seen}`);
  }
  assert.deepEqual(seen, numbers(100));
  assert.equal(relay.accepted, 6);
}

async function quietKey(t, vhost, bridge) {
  const { seen, cursor } = followAsDocumented(t, bridge, '/exchange/small/quiet');
  const first = await until(cursor, 'the first cursor');
  await publishAndSettle(t, vhost, bridge, 'small', [...numbers(40).map(() => ['busy', 'x'.repeat(50_000)]), ['end', '']]);
  const now = (await (await connectStomp(t, bridge)).listen('/exchange/small/quiet')).receipt.headers.cursor;
  await until(() => cursor() === now, 'a fresh cursor');
  assert.deepEqual(seen, []);
  const poll = async () => (await bridge.request(`/poll?topic=small/quiet&wait=0&cursor=${first}`)).json;
  await until(async () => (await poll()).events[0]?.type === 'gap', 'the history to move on');
  const stale = await connectStomp(t, bridge);
  stale.client.subscribe('/exchange/small/quiet', assert.fail, { cursor: first });
  await assertEnds(stale, 'gap', /expired/);
}

/** On a Unix socket, since TCP's buffers may grow to hold everything. */
async function stalledReader(t, vhost) {
  const socketPath = path.join(tempDir(t), 'socket');
  const config = `listen = {"127.0.0.1:0", "unix:${socketPath}"}\n${publicFeed('slow', 'queue', 'history_size = "1M"')}`;
  const bridge = await startBridge(t, config, { vhost });
  const socket = await openStompSocket(t, { socketPath });
  socket.send(`${CONNECT}SUBSCRIBE\nid:s\ndestination:/exchange/slow\nreceipt:r\n\n\0`);
  await socket.frames.take(2);
  socket.ws.pause();
  await publishAndSettle(t, vhost, bridge, 'slow', [...numbers(100).map((n) => ['k', n.padEnd(100_000)]), ['end', '']]);
  const oldest = async () => (await bridge.request('/poll?topic=slow/k&recent=100')).json.events[0].data;
  await until(async () => (await oldest()) > 50, 'the history to move on');
  socket.ws.resume();
  await socket.closed();
  assert.match(socket.frames.items.pop(), /^ERROR\nerror:gap\nmessage:gap \(slow\)/);
  const got = socket.frames.items.map((frame) => frame.match(/\n\n(\d+)/)[1]);
  assert.deepEqual(got, numbers(got.length));
}

async function access(t, vhost, bridge) {
  const ann = await connectStomp(t, bridge, asUser('ann'));
  const own = await ann.listen('/exchange/orders/user.{sub}.#');
  await vhost.publishAll('private', [['user.bob.x', 'not hers'], ['user.ann.x', 'hers']]);
  assert.deepEqual(await own.bodies(1), ['hers']);

  const refused = async (config, error, message) => {
    const stomp = await connectStomp(t, bridge, config);
    stomp.client.subscribe('/exchange/private/user.bob.#', assert.fail, { id: 'theirs', receipt: 'r' });
    const { headers } = await assertEnds(stomp, error, message);
    assert.deepEqual([headers.subscription, headers['receipt-id']], ['theirs', 'r']);
  };
  await refused(asUser('ann'), 'forbidden', /user\.bob/);
  await refused({}, 'unauthorized', /orders/);
  await refused({ connectHeaders: { passcode: 'guest' } }, 'unauthorized', /passcode must be a token/);
  await refused(asUser('bob', { exp: secondsFromNow(-3600) }), 'expired_token', /expired/);

  const socket = { headers: { cookie: `token=${makeToken({ sub: 'bob' })}` } };
  await (await connectStomp(t, bridge, { socket, connectHeaders: { passcode: 'guest' } })).listen('/exchange/orders/user.bob.#');
}

async function expiry(t, vhost, bridge) {
  const stomp = await connectStomp(t, bridge, asUser('cy', { exp: secondsFromNow(3) }));
  const { cursor } = (await (await connectStomp(t, bridge, asUser('cy'))).listen('/exchange/orders/user.cy')).receipt.headers;
  stomp.client.subscribe('/exchange/orders/user.cy', assert.fail);
  await assertEnds(stomp, 'expired_token', /expired/);
  await vhost.publish('private', 'user.cy', 'meanwhile');
  const fresh = await (await connectStomp(t, bridge, asUser('cy'))).listen('/exchange/orders/user.cy', { cursor });
  assert.deepEqual(await fresh.bodies(1), ['meanwhile']);
}

async function sending(t, vhost, bridge) {
  const taken = await vhost.backEnd('commands', 'cmd.taken.#', ({ content, properties }, reply) => properties.replyTo && reply(`re ${content}`));

  const stomp = await connectStomp(t, bridge, asUser('ann'));
  stomp.client.publish({ destination: '/exchange/commands/cmd.nowhere', body: 'dropped' });
  const headers = { 'content-type': 'a/b', region: 'a:b', CC: 'cmd.taken', 'x-harecast-user': 'bob' };
  await stomp.send({ destination: '/exchange/commands/cmd.taken.a%2Fb', binaryBody: Uint8Array.of(0xff, 0), headers });
  const { fields, properties, content } = await until(() => taken.shift(), 'the message');
  assert.deepEqual([fields.routingKey, properties.contentType, [...content]], ['cmd.taken.a/b', 'a/b', [0xff, 0]]);
  assert.deepEqual(properties.headers, { region: 'a:b', 'x-harecast-user': 'ann' });

  const replies = [];
  stomp.client.onUnhandledMessage = ({ headers, body }) => replies.push([headers.subscription, headers['correlation-id'], body]);
  await stomp.send({ destination: '/exchange/orders/cmd.taken', body: 'q', headers: { 'reply-to': '/temp-queue/x', 'correlation-id': '7' } });
  assert.deepEqual(await until(() => replies[0], 'the reply'), ['/temp-queue/x', '7', 're q']);

  stomp.client.publish({ destination: '/exchange/orders/cmd.nowhere', headers: { receipt: 'lost' } });
  assert.equal((await assertEnds(stomp, 'unroutable', /./)).headers['receipt-id'], 'lost');

  const socket = await openStompSocket(t, bridge);
  const frames = numbers(50).map((n) => `SEND\ndestination:/exchange/orders/cmd.taken\nreceipt:${n}\n\n${n}\0`);
  socket.send(`CONNECT\npasscode:${makeToken({ sub: 'dee' })}\n\n\0${frames.join('')}DISCONNECT\nreceipt:50\n\n\0`);
  await socket.closed();
  assert.deepEqual(socket.frames.items.slice(1), numbers(51).map((n) => `RECEIPT\nreceipt-id:${n}\n\n\0`));
  await until(() => taken.length === 51, 'all that was sent');
  assert.deepEqual(taken.slice(1).map((message) => String(message.content)), numbers(50));
}

async function work(t, vhost, bridge) {
  const worker = (version = '1.2') => connectStomp(t, bridge, { ...asUser('wes'), stompVersions: new Versions([version]) });
  const marked = (messages) => messages.map(({ body, headers }) => body + (headers.redelivered === 'true' ? ' again' : ''));
  await each(t, ['1.1', '1.2'], async (t, version) => {
    const destination = `/queue/jobs${version.at(-1)}`;
    const first = await worker(version);
    const jobs = await first.listen(destination, { ack: 'client-individual', 'prefetch-count': '2' });
    for (const body of numbers(4)) await first.send({ destination, body });
    const [zero, one] = await jobs.take(2);
    assert.deepEqual([zero.headers.destination, jobs.items], [destination, []]);
    one.ack();
    assert.deepEqual(marked(await jobs.take(1)), ['2']);
    zero.nack();
    assert.deepEqual(marked(await jobs.take(1)), ['0 again']);
    await first.client.deactivate();

    const second = await worker(version);
    const rest = await second.listen(`/amq${destination}`, { ack: 'client' });
    const held = await rest.take(3);
    assert.deepEqual(marked(held).map((text) => text[0]).sort(), ['0', '2', '3']);
    await second.receipt((headers) => held[1].ack(headers));
    await second.client.deactivate();

    const third = await worker(version);
    const automatic = await third.listen(destination, { 'prefetch-count': '1' });
    assert.deepEqual(marked(await automatic.take(1)), [`${held[2].body} again`]);
    for (const body of ['a', 'b']) await third.send({ destination, body });
    assert.deepEqual(await automatic.bodies(2), ['a', 'b']);
  });
}

async function framing(t, vhost, bridge) {
  const socket = await openStompSocket(t, bridge, { protocols: ['v10.stomp', 'v11.stomp'] });
  assert.equal(socket.ws.protocol, 'v11.stomp');
  for (const byte of '\nCONNECT\r\naccept-version:1.0, 1.2\r\nheart-beat:0,1\r\n\r\n\0\r\n') socket.send(byte);
  socket.ws.send('SUBSCRIBE\nid:1\nid:2\nreceipt:a\\cb\n', { fin: false });
  socket.ws.ping();
  socket.ws.send('destination:/exchange/m/framing\n\n\0', { fin: true });
  assert.match(await socket.frames.next(), /^CONNECTED\nversion:1.2\n.*\nheart-beat:1000,0\n\n\0$/s);
  assert.match(await socket.frames.next(), /^RECEIPT\nreceipt-id:a\\cb\n/);
  assert.deepEqual(await socket.frames.take(2), ['\n', '\n']);

  const old = await openStompSocket(t, bridge);
  old.send('CONNECT\n\n\0SUBSCRIBE\ndestination:/exchange/m/framing\nreceipt:\\\n\n\0');
  assert.match((await old.frames.take(2)).join(''), /version:1.0\n.*receipt-id:\\\n/s);
  await vhost.publish('m', 'framing', 'x');
  assert.match(await old.frames.next(), /^MESSAGE\ndestination:/);
  old.send('UNSUBSCRIBE\ndestination:/exchange/m/framing\n\n\0SUBSCRIBE\ndestination:/exchange/m/framing\nreceipt:2\n\n\0');
  assert.match(await old.frames.next(), /^RECEIPT/);
}

async function badFrames(t, vhost, bridge) {
  const subscribe = (destination, more = '', id = 1) => `SUBSCRIBE\nid:${id}\ndestination:${destination}\n${more}\n\0`;
  const before = [
    [subscribe('/topic/a'), /first frame must be CONNECT/],
    ['CONNECT\naccept-version:2.0\n\n\0', /version:1.0,1.1,1.2/],
    ['CONNECT\nheart-beat:5\n\n\0', /heart-beat must be/],
  ];
  const after = [
    [CONNECT, /already connected/],
    ['FROB\nreceipt:7\n\n\0', /unknown command "FROB"\nreceipt-id:7\n/],
    ['SEND\nno colon\n\n\0', /no colon/],
    ['SEND\na:\\t\n\n\0', /unknown escape/],
    ['SEND\na:\xff\n\n\0', /UTF-8/],
    ['SEND\na:b\0', /blank line/],
    ['SEND\ncontent-length:1\n\nab\0', /counts bytes/],
    ['SEND\ncontent-length:-1\n\n\0', /content-length must be/],
    ['SEND\ncontent-length:10001\nreceipt:big\n\n', /max_publish.*\nreceipt-id:big\n/],
    [`SEND\n\n${'x'.repeat(10_001)}`, /max_publish/],
    [`SEND\n${'a:b\n'.repeat(129)}\n\0`, /128 headers/],
    [`SEND\na:${'x'.repeat(32_768)}`, /32768 bytes/],
    ['SEND\n\n\0', /needs a destination/],
    ['SEND\ndestination:/topic/a\n\n\0', /error:(unauthorized|bad_request)/],
    ['SEND\ndestination:/app/hello\n\n\0', /destination "\/app"/],
    ['SEND\ndestination:/exchange/m/a\nreply-to:/queue/x\n\n\0', /reply-to is offered only/],
    ['SEND\ndestination:/exchange/m/a\ntransaction:t\n\n\0', /transactions are not offered/],
    ['BEGIN\ntransaction:t\n\n\0', /transactions are not offered/],
    ['ACK\n\n\0', /needs an id/],
    ['SUBSCRIBE\ndestination:/topic/a\n\n\0', /needs an id/],
    [subscribe('/user/queue/x'), /destination "\/user\/queue"/],
    [subscribe('/temp-queue/x'), /reply-to/],
    [subscribe(`/${'\xe2\x82\xac'.repeat(300)}`), /unknown kind of destination/],
    [subscribe('/exchange/none/a'), /error:unknown_feed/],
    [subscribe('/exchange/twice/a'), /several feeds.*\(one, two\)/],
    [subscribe('/queue/m'), /no work feed/],
    [subscribe('/topic/a/b'), /%2F/],
    [subscribe(`/topic/${'k'.repeat(256)}`), /255 bytes/],
    [subscribe('/topic/a', '', 'i'.repeat(256)), /255 bytes/],
    [subscribe('/topic/a', 'durable:true\n'), /durable subscriptions are not offered/],
    [subscribe('/topic/a', 'x-queue-name:q\n'), /x-queue-name is not offered/],
    [subscribe('/topic/a', 'ack:never\n'), /ack must be/],
    [subscribe('/topic/a', 'recent:many\n'), /recent must be/],
    [subscribe('/topic/a').repeat(2), /already a subscription/],
    [numbers(1001).map((n) => subscribe('/topic/a', '', n)).join(''), /1000 subscriptions.*\nsubscription:1000\n/],
  ];
  const bystander = await (await connectStomp(t, bridge)).listen('/topic/bystander');
  for (const [bytes, expected] of [...before, ...after.map(([bytes, expected]) => [CONNECT + bytes, expected])]) {
    const socket = await openStompSocket(t, bridge);
    socket.send(bytes);
    await socket.closed();
    assert.match(socket.frames.items.at(-1), /^ERROR\n/);
    assert.match(socket.frames.items.at(-1), expected);
  }
  await vhost.publish('amq.topic', 'bystander', 'unharmed');
  assert.deepEqual(await bystander.bodies(1), ['unharmed']);
}

async function unfinishedConnect(t, vhost, bridge) {
  const connected = await connectStomp(t, bridge, { heartbeatIncoming: 0, heartbeatOutgoing: 0 });
  const socket = await openStompSocket(t, bridge);
  socket.send('CONNECT\n');
  assert.match(await socket.frames.next(), /^ERROR\nerror:timeout\n/);
  await socket.closed();
  await connected.listen('/topic/still.here');
}

async function feedDown(t, vhost) {
  const relay = await startRelay(t, vhost.broker.port);
  const config = `broker "main" { url = "${vhost.urlVia(relay.port)}" }\n${publicFeed('late', 'stream')}`;
  const bridge = await startBridge(t, config);
  const { seen, cursor } = followAsDocumented(t, bridge, '/exchange/late');
  await until(cursor, 'the first cursor');
  relay.targetPort = null;
  await bridge.restart();
  await vhost.publish('late', 'k', 'while down');

  const stock = await connectStomp(t, bridge);
  stock.client.subscribe('/exchange/late', assert.fail);
  await assertEnds(stock, 'unavailable', /feed late/);
  relay.targetPort = vhost.broker.port;
  await until(() => seen.length > 0, 'the message');
  assert.deepEqual(seen, ['while down']);

  const stomp = await connectStomp(t, bridge);
  await stomp.listen('/exchange/late');
  await bridge.reload(config.replace('feed "late"', 'feed "renamed"'));
  await assertEnds(stomp, 'feed_removed', /late/);
}

async function fetchedKeys(t, vhost) {
  const key = makeKey('ES256');
  let answer;
  const keys = new Promise((resolve) => (answer = resolve));
  // The fetch at the start is answered at once, since a slow start could outlast its time-out.
  const site = await startSite(t, () => (site.requests.length > 1 ? keys : { body: { keys: [makeKey('ES256').jwk] } }));
  const bridge = await startBridge(t, `workers = 1
    auth { jwks = "${site.url}" issuer = "${ISSUER}" audience = "${AUDIENCE}" }
    feed "keyed" { mode = "queue" allow { subscribe = "#" } }`, { vhost });
  const socket = await openStompSocket(t, bridge);
  const subscribe = (id) => `SUBSCRIBE\nid:${id}\ndestination:/exchange/keyed\nreceipt:${id}\n\n\0`;
  socket.send(`CONNECT\npasscode:${makeToken({ sub: 'ann' }, key)}\n\n\0${subscribe(1)}`);
  socket.send(subscribe(2));
  await connectStomp(t, bridge);
  assert.deepEqual(socket.frames.items, []);
  answer({ body: { keys: [key.jwk] } });
  assert.match((await socket.frames.take(3)).join(''), /^CONNECTED.*receipt-id:1.*receipt-id:2/s);
}

test('STOMP', together, async (t) => {
  const vhost = await freshVhost(t, 'm', 'small', 'slow', 'private', 'commands', 'twice', 'late');
  await vhost.exchange('fan', 'fanout');
  const bridge = await startBridge(t, `heartbeat = "1s"
    max_message = "400000"
    max_publish = "10000"
    ${authSection(t, 'cookie = "token"')}
    ${publicFeed('m', 'stream', `last_value = true
      headers = {"region", "note", "destination", "subscription", "content-length", "cursor", "x-death"}`)}
    ${publicFeed('small', 'queue', 'history_size = "1M"')}
    ${publicFeed('fan', 'queue')}
    ${workFeed('jobs1')} ${workFeed('jobs2')}
    feed "first" { mode = "queue" exchange = "amq.topic" bind = "#" public = true }
    feed "one" { mode = "queue" exchange = "twice" bind = "#" }
    feed "two" { mode = "queue" exchange = "twice" bind = "#" }
    feed "orders" { mode = "queue" exchange = "private" bind = "#" publish_exchange = "commands" headers = "region"
      allow { subscribe = "user.{sub}.#" publish = "cmd.#" } }`, { vhost });

  const cases = {
    'bodies arrive as published': delivery,
    "a publisher's headers are escaped, and never taken for ours": headersOnTheWire,
    'readers of one topic each get their own headers': sharedFrames,
    'each subscription gets its own copy': subscriptions,
    'snapshot, recent, latest, where, and a foreign cursor': history,
    "the guide's lines lose and repeat nothing across drops": resuming,
    "a quiet key's cursor is kept fresh": quietKey,
    'a reader that falls out of the history is told so': stalledReader,
    'the passcode is the token': access,
    'an expired token ends the session': expiry,
    'SEND, receipts and replies': sending,
    'work feeds settle by ACK and NACK': work,
    'frames may be cut anywhere, and heart-beats are sent': framing,
    'a bad frame gets an ERROR that names the cause, and harms nobody else': badFrames,
    'a socket that never finishes CONNECT is closed': unfinishedConnect,
    'nothing is silently missed while a feed is down': feedDown,
    "frames wait while the passcode's keys are fetched": fetchedKeys,
  };
  await each(t, Object.keys(cases), (t, name) => cases[name](t, vhost, bridge));
});
