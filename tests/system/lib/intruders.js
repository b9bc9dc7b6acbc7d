// Callers who must neither receive nor publish, on a bridge with authSection(), `cookie = "token"`,
// KEY_SET as its jwks, and the grant "user.{sub}.#" for both. Each tries to subscribe to `pattern`
// and to publish to `key`, and is refused with `error`.
import { makeKey, makeToken, secondsFromNow } from './tokens.js';

const rsa = makeKey('RS256');
export const KEY_SET = JSON.stringify({ keys: [rsa.jwk] });

const alice = (claims, signer) => makeToken({ sub: 'alice', ...claims }, signer);
const [header, , signature] = makeToken({ sub: 'mallory' }).split('.');
const publicPem = rsa.publicKey.export({ type: 'spki', format: 'pem' });

export const INTRUDERS = [
  { name: 'no token' },
  { name: 'not a token', token: 'a.b.c' },
  { name: 'expired', token: alice({ exp: secondsFromNow(-1) }), error: 'expired_token' },
  { name: 'never expiring', token: alice({ exp: undefined }) },
  { name: 'not yet valid', token: alice({ nbf: secondsFromNow(1800) }) },
  { name: 'wrong audience', token: alice({ aud: ['another'] }) },
  { name: 'wrong issuer', token: alice({ iss: 'https://login.example.com/realms/guests' }, rsa) },
  { name: 'no sub', token: alice({ sub: '' }) },
  { name: 'wrong secret', token: alice({}, { key: 'x'.repeat(40) }) },
  { name: 'wrong key', token: alice({}, makeKey('RS256', rsa.kid)) },
  { name: 'another token\'s signature', token: [header, alice().split('.')[1], signature].join('.') },
  { name: 'alg none', token: alice({}, { alg: 'none' }) },
  { name: 'alg swapped to HMAC with the public key', token: alice({}, { key: publicPem, kid: rsa.kid }) },
  { name: 'alg swapped within HMAC', token: alice({}, { alg: 'HS384' }) },
  { name: 'alg swapped within RSA', token: alice({}, { ...rsa, alg: 'RS512' }) },
  { name: 'an extension that is marked critical', token: alice({}, { header: { crit: ['x'], x: 1 } }) },
  { name: 'wider than its grant', token: alice(), pattern: 'user.*', key: 'user.bob.x', error: 'forbidden' },
  { name: 'a sub of #', token: makeToken({ sub: '#' }), error: 'forbidden' },
  { name: 'a sub of *', token: makeToken({ sub: '*' }), pattern: 'user.*', error: 'forbidden' },
  { name: 'a sub with a dot', token: makeToken({ sub: 'alice.x' }), pattern: 'user.alice.x.#', error: 'forbidden' },
  {
    name: 'a foreign Origin with a valid cookie',
    headers: { origin: 'https://evil.example', cookie: `token=${alice()}` },
    error: 'forbidden_origin',
  },
].map((intruder) => ({ pattern: 'user.alice.#', key: 'user.alice.x', error: 'unauthorized', ...intruder }));
