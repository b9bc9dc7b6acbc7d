// The console in Chromium, on a node that is well: messages, Explain, connections and revocations.
// Slow: its cases take turns in one tab.
import assert from 'node:assert/strict';
import test from 'node:test';
import { ADMIN_TOKEN, openConsole } from '../lib/console.js';
import { each, freshVhost, launchBrowser, openSocket, refusal, request, startBridge, subscribe, until } from '../lib/index.js';
import { connectStomp } from '../lib/stomp.js';
import { authSection, bearer, makeKey, makeToken, secondsFromNow, tokenFor } from '../lib/tokens.js';

const MARKUP = '<img src=x onerror=alert(1)></script><!--';
const EXACT = '{"p":1.10,"10":1,"n":12345678901234.5678,"id":9007199254740993}';
const JSON_TYPE = { contentType: 'application/json' };

test('the console', async (t) => {
  const vhost = await freshVhost(t, 'ex', 'shop');
  const bridge = await startBridge(t, `
    workers = 3
    admin_token = "${ADMIN_TOKEN}"
    ${authSection(t, 'revocations = "revoked"')}
    feed "orders" { mode = "queue" exchange = "ex" bind = "user.#" allow { subscribe = "user.{sub}.#" } }
    feed "news" { mode = "queue" exchange = "ex" bind = "news.#" public = true }
    feed "shaped" { mode = "queue" exchange = "shop" bind = "#" key = {"body.customer"} fields = {"status"} public = true }
    feed "broken" { mode = "queue" exchange = "missing" bind = "#" }
    feed "quiet" { mode = "stream" }
    feed "revoked" { mode = "stream" last_value = true }`, { vhost });
  const { page, shown, submit } = await openConsole(t, await launchBrowser(t), bridge.admin.url);
  const origins = new Set();
  page.on('request', (sent) => origins.add(new URL(sent.url()).origin));

  const ownTopic = { topic: 'orders/user.{sub}.#' };
  const asUser = (t, sub, transport = 'sse') => subscribe(t, bridge, transport, ownTopic, { token: tokenFor(sub) });
  const texts = (selector) => page.locator(selector).allTextContents();
  const press = (name) => page.getByRole('button', { name, exact: true }).click();
  const follow = async (topic) => {
    await submit('#tail', { topic });
    await shown('#tail-state', `Following ${topic}`);
  };

  const cases = {
    async 'cards say what looks wrong'() {
      await shown('#feeds article:has-text("harecast.quiet")', 'has had no message');
      await shown('#feeds .bad', 'missing');
      await vhost.publish('ex', 'stray', 1, { CC: 'user.cc' });
      await shown('#feeds article:has-text("user.#")', 'matches no pattern of bind');
    },

    async 'a body is shown as it was published, with its type and size'() {
      await follow('news/news.forms');
      await vhost.publishAll('ex', [
        ['news.forms', '123', { contentType: 'text/plain' }],
        ['news.forms', '123', JSON_TYPE],
        ['news.forms', '"123"', JSON_TYPE],
        ['news.forms', Buffer.from([255, 0])],
        ['news.forms', EXACT, JSON_TYPE],
      ]);
      await shown('#tail-state', '5 so far');
      assert.deepEqual(await texts('#events code'), [EXACT, '/wA=', '"123"', '123', '123']);
      assert.deepEqual(await texts('#events .type'), [
        `JSON object · ${EXACT.length} bytes`, 'binary, shown as base64 · 2 bytes', 'JSON string · 5 bytes', 'JSON number · 3 bytes', 'text · 3 bytes',
      ]);
      await submit('#explain', { topic: 'news/news.forms', who: '{"sub": 9007199254740993}' });
      await shown('.finding:has-text("JSON object") code', EXACT);
      await shown('.finding:has-text("Identity")', '9007199254740993');
    },

    async 'a long body can be opened and copied, and stays while newer ones come'() {
      const body = `${'a  line\n'.repeat(400)}the end`;
      await follow('news/news.long');
      await vhost.publish('ex', 'news.long', body);
      await (await shown('#events summary')).click();
      await vhost.publishAll('ex', Array.from({ length: 120 }, (_, n) => ['news.long', n]));
      await shown('#tail-state', '121 so far');
      assert.equal(await page.locator('#events pre').first().textContent(), body);
      await page.getByRole('button', { name: 'Copy' }).first().click();
      assert.equal(await page.evaluate(() => navigator.clipboard.readText()), body);
    },

    async 'the tail shows when a message arrived, and not when it was drawn'(t) {
      const reader = await subscribe(t, bridge, 'sse', { topic: 'news/news.quiet', time: 1 });
      await vhost.publish('ex', 'news.quiet', 1);
      const { time } = await reader.message();
      await until(() => Date.now() > time + 1000);
      await follow('news/news.quiet');
      assert.deepEqual(await texts('#events time'), [await page.evaluate((ms) => new Date(ms).toLocaleTimeString('en-GB'), time)]);
    },

    async 'Enter follows a new pattern, and one that cannot be followed gets a hint'() {
      await follow('news/news.first');
      await follow('news/news.second');
      await vhost.publishAll('ex', [['news.first', 1], ['news.second', 2]]);
      await shown('#events', 'news.second');
      assert.deepEqual(await texts('#events b'), ['news/news.second']);
      await press('Stop');
      await shown('#tail-state', 'Stopped');
      await submit('#tail', ownTopic);
      await shown('#tail-state', /\{sub\}.*write the word itself/);
      await submit('#tail', { topic: 'nope' });
      await shown('#tail-state', 'no feed');
    },

    async 'Explain names claims that no token could have, and patterns outside bind'() {
      const wrong = { 'has expired': { exp: secondsFromNow(-5) }, 'not valid yet': { nbf: secondsFromNow(600) }, '"iss"': { iss: 'x' }, '"aud"': { aud: 'x' } };
      for (const [cause, claims] of Object.entries(wrong)) {
        await submit('#explain', { topic: 'orders/user.7.#', who: JSON.stringify({ sub: '7', ...claims }) });
        await shown('.finding.no:has-text("Subscribe")', cause);
      }
      await submit('#explain', { topic: 'orders/users.*.#', who: '' });
      await shown('.finding.no', /No such key can reach.*user\.#/);
      await submit('#explain', { topic: 'orders/*.7', who: tokenFor('8') });
      await shown('.finding.no', 'user "8" may not');
      assert.doesNotMatch(await page.textContent('#explanation'), /No such key/);
      await submit('#explain', { who: '{sub: 7}' });
      await shown('#explanation', 'not valid JSON');
    },

    async 'Disconnect names its user, and reports the result'(t) {
      const [ann, bob] = await Promise.all([asUser(t, 'ann'), asUser(t, 'bob')]);
      await submit('#who', { user: 'ann' });
      await shown('button', 'Disconnect ann');
      await page.fill('#who input', 'bob');
      assert.deepEqual(await texts('button:has-text("Disconnect")'), []);
      await submit('#who', {});
      await press('Disconnect bob');
      await shown('#outcome', 'Ended 1 connection of bob');
      await bob.ended();
      await vhost.publish('ex', 'user.ann.x', 1);
      await ann.message();
    },

    async 'Revoke shuts a user out, and Lift lets them in again'(t) {
      const reader = await asUser(t, 'cy');
      await submit('#who', { user: 'cy' });
      await press('Revoke cy');
      await shown('#outcome', 'confirmed the revocation of cy');
      assert.equal((await reader.next('closed')).error, 'forbidden');
      await shown('#revocations tr', /cy.*Everything/);
      await press('Lift');
      await shown('#revocation-state', '0 users');
      await shown('#lift-outcome', 'cy is lifted');
      const again = await subscribe(t, bridge, 'sse', ownTopic, { token: makeToken({ sub: 'cy', iat: secondsFromNow(-5) }) });
      await press('Refuse the present tokens of cy');
      assert.equal((await again.next('closed')).error, 'expired_token');
      await shown('#revocations tr', 'Tokens issued before');
    },

    async "an expired token is filed under its user, and the operator's own doings are left out"(t) {
      const token = tokenFor('dee', 4);
      const socket = await openSocket(t, bridge, `/ws?access_token=${token}`);
      await socket.ask({ op: 'subscribe', id: 'a', ...ownTopic });
      await submit('#who', { user: 'dee' });
      await shown('#refusals tr', /dee.*expired_token/);
      await shown('#sessions tr', /dee.*websocket/);
      await refusal(t, bridge, 'sse', ownTopic, { token: tokenFor('eve', -5) });
      const stomp = await connectStomp(t, bridge, { connectHeaders: { passcode: tokenFor('fay', -5) } });
      await assert.rejects(stomp.listen('/exchange/orders/user.fay'), /expired/);
      await refusal(t, bridge, 'sse', ownTopic, { token: makeToken({ sub: 'unverified', exp: 1 }, makeKey('ES256')) });

      await request(bridge.admin, '/api/feeds');
      await submit('#tail', { topic: 'mistyped' });
      await shown('#tail-state', 'no feed');
      await follow('news/#');
      await submit('#who', { user: '' });
      for (const user of ['eve', 'fay']) await shown('#refusals tr', new RegExp(`^${user}.*expired_token`));
      assert.doesNotMatch(await page.textContent('#connections'), /admin|mistyped|unverified|news\/#/);
      assert.equal((await request(bridge.admin, '/api/feeds', { headers: bearer(ADMIN_TOKEN) })).json.clients.stream, 0);
    },

    async 'sessions are paged, and each is on one page'(t) {
      const token = tokenFor('crowd');
      await Promise.all(Array.from({ length: 230 }, (_, n) => subscribe(t, bridge, 'sse', { topic: `orders/user.crowd.${n}` }, { token })));
      await submit('#who', { user: 'crowd' });
      const topics = [];
      for (let first = 1; first <= 230; first += 50) {
        if (first > 1) await press('Next');
        await shown('#session-pages', `${first} to ${Math.min(230, first + 49)} of 230`);
        topics.push(...(await texts('#sessions code')));
      }
      assert.deepEqual([topics.length, new Set(topics).size], [230, 230]);

      // Both happen in one task of the page, so the node cannot have answered in between.
      const whileLoading = await page.locator('#session-pages').evaluate((pages) => {
        pages.querySelector('button').click();
        return pages.textContent;
      });
      assert.equal(whileLoading, 'Previous…Next');
      await shown('#session-pages', '151 to 200 of 230');
      await press('Disconnect crowd');
      await shown('#total', /^0 on this node/);
    },

    async 'a long name and many topics stay readable, wide and narrow'(t) {
      const sub = 'x'.repeat(130);
      const socket = await openSocket(t, bridge, `/ws?access_token=${tokenFor(sub)}`);
      for (let n = 0; n < 150; n++) await socket.ask({ op: 'subscribe', id: `s${n}`, topic: `news/news.${n}` });
      await refusal(t, bridge, 'sse', { topic: 'orders/#' }, { token: tokenFor(sub) });
      await submit('#who', { user: sub });
      await press('All 150 topics');
      await shown('#all-topics', 'news/news.149');
      assert.deepEqual(await texts('#refusals button'), [sub]);
      for (const width of [320, 1280]) {
        await page.setViewportSize({ width, height: 800 });
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
        assert.ok((await page.locator('#sessions td:nth-child(5)').boundingBox()).width >= 200);
      }
    },

    async 'a shaped message is shown beside what was published, and so are the last that went wrong'() {
      await follow('shaped/#');
      await vhost.publishAll('shop', [['a', { status: 'lost', margin: 1 }], ['b', `{not JSON ${MARKUP}`], ['c', { customer: 7, status: 'paid', margin: 42 }]]);
      await (await shown('#events summary', 'shaped/7')).click();
      await shown('#events .pane:has-text("As published")', '"margin":42');
      assert.doesNotMatch(await (await shown('#events .pane:has-text("clients get")', 'paid')).textContent(), /margin/);
      await shown('#feeds dl', /Missing a key word1Unreadable1/);
      await press('Show the last examples');
      await shown('.example:has-text("body.customer")', '{"status":"lost","margin":1}');
      await shown('.example:has-text("last unreadable")', `{not JSON ${MARKUP}`);
    },

    async 'the bytes before and after compression are those of the metrics'() {
      await shown('#compression', 'Nothing has been compressed');
      await vhost.publish('ex', 'news.packed', 'again and '.repeat(500));
      await until(async () => (await (await fetch(`${bridge.url}/poll?topic=news/news.packed&recent=1`)).text()).includes('again'));
      const { text } = await request(bridge.admin, '/metrics');
      const [before, after] = Array.from(text.matchAll(/^harecast_compression_bytes_total\S+ (\d+)/gm), (match) => Number(match[1]).toLocaleString('en'));
      await shown('#compression', `${after} bytes of ${before} bytes`);
    },

    async "users' text stays text, and the page calls no other origin"(t) {
      await follow('orders/user.*.console');
      await vhost.publish('ex', `user.${MARKUP}.console`, MARKUP);
      await shown('#events b', MARKUP);
      await (await shown('#events code', MARKUP)).click();
      await submit('#explain', { topic: 'orders/user.{sub}.console', who: tokenFor(MARKUP) });
      await shown('.finding.yes:has-text("Last message")', MARKUP);
      await asUser(t, MARKUP);
      await refusal(t, bridge, 'sse', { topic: MARKUP }, { token: tokenFor(MARKUP) });
      await submit('#who', { user: '' });
      await (await shown('#sessions .link', MARKUP)).click();
      await shown('#refusals', MARKUP);
      await press(`Revoke ${MARKUP}`);
      await shown('#revocations', MARKUP);
      assert.equal(await page.locator('img').count(), 0);
      assert.deepEqual([...origins], [bridge.admin.url]);
    },
  };
  await each(t, Object.keys(cases), (t, name) => cases[name](t));
});
