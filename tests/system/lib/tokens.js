// Tokens signed by Node's crypto, so that the bridge is not checked against its own signing, and
// stand-ins for an identity provider and for an application's check_url.
import { constants, createHmac, generateKeyPairSync, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import path from 'node:path';
import { defer, tempDir } from './scope.js';

export const ISSUER = 'https://login.example.com/realms/staff';
export const AUDIENCE = 'harecast';
export const SECRET = 'a secret for tests, of more than thirty-two bytes';

export const secondsFromNow = (seconds) => Math.floor(Date.now() / 1000) + seconds;

/** Writes a file that lasts as long as `t`, and returns its name. */
export function tempFile(t, contents) {
  const file = path.join(tempDir(t), 'file');
  writeFileSync(file, contents);
  return file;
}

/** A key pair: {alg, kid, key} for signing, and the public `jwk`. */
export function makeKey(alg, kid = randomUUID()) {
  const { privateKey, publicKey } = alg.startsWith('ES')
    ? generateKeyPairSync('ec', { namedCurve: { ES256: 'P-256', ES384: 'P-384', ES512: 'P-521' }[alg] })
    : generateKeyPairSync('rsa', { modulusLength: 2048 });
  return { alg, kid, key: privateKey, publicKey, jwk: { ...publicKey.export({ format: 'jwk' }), kid, alg, use: 'sig' } };
}

function signature(text, alg, key) {
  const hash = `sha${alg.slice(2)}`;
  if (alg === 'none') return Buffer.alloc(0);
  if (alg.startsWith('HS')) return createHmac(hash, key).update(text).digest();
  const pss = alg.startsWith('PS') && { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: alg.slice(2) / 8 };
  return sign(hash, Buffer.from(text), { key, dsaEncoding: 'ieee-p1363', ...pss });
}

/** A token that is good for an hour, unless `claims` say otherwise; undefined removes a claim. */
export function makeToken(claims, { alg = 'HS256', key = SECRET, kid, header } = {}) {
  const text = [
    { alg, typ: 'JWT', kid, ...header },
    { iss: ISSUER, aud: AUDIENCE, exp: secondsFromNow(3600), ...claims },
  ]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  return `${text}.${signature(text, alg, key).toString('base64url')}`;
}

export const tokenFor = (sub, seconds = 600) => makeToken({ sub, exp: secondsFromNow(seconds) });
export const bearer = (token) => ({ authorization: `Bearer ${token}` });

/** An auth section that accepts makeToken()'s tokens, with `more` settings. */
export function authSection(t, more = '') {
  return `auth { secret_file = "${tempFile(t, `${SECRET}\n`)}" issuer = "${ISSUER}" audience = "${AUDIENCE}" ${more} }`;
}

/**
 * A loopback server, on TLS if it is given a certificate. `answer(request)` gives {status, headers,
 * body}, or a promise of that. Returns {url, requests}.
 */
export async function startSite(t, answer, certificate) {
  const requests = [];
  const handle = async (request, response) => {
    requests.push(request);
    const { status = 200, headers, body = '' } = await answer(request);
    response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  };
  const server = certificate
    ? https.createServer({ cert: certificate.ca, key: readFileSync(certificate.keyFile) }, handle)
    : http.createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => {
    server.close();
    server.closeAllConnections();
  });
  return { url: `${certificate ? 'https' : 'http'}://127.0.0.1:${server.address().port}/`, requests };
}
