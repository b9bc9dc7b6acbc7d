// Runs Faye or CometD's Node server: `bayeux.js faye|cometd PORT PUBLISH_PORT`. Each line sent to
// the second port is published inside the process, the cheapest way that either offers.
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import readline from 'node:readline';

const CHANNEL = '/b/t';

/** Each attaches its server and returns the function that publishes. */
const servers = {
    async faye(server) {
        const { default: faye } = await import('faye');
        const adapter = new faye.NodeAdapter({ mount: '/bayeux', timeout: 25 });
        adapter.attach(server);
        return (data) => adapter.getClient().publish(CHANNEL, data);
    },
    async cometd(server) {
        const { default: cometd } = await import('cometd-nodejs-server');
        const bayeux = cometd.createCometDServer({ maxSessionsPerBrowser: -1 });
        server.on('request', bayeux.handle);
        return (data) => bayeux.getServerChannel(CHANNEL).publish(null, data);
    },
};

const [name, port, publishPort] = process.argv.slice(2);
const web = http.createServer({ keepAliveTimeout: 0 });
const publish = await servers[name](web);
const intake = net.createServer((input) => {
    readline
        .createInterface({ input })
        .on('line', (line) => publish(JSON.parse(line)))
        .on('error', () => process.exit());
});
await once(web.listen({ host: '127.0.0.1', port: Number(port), backlog: 4096 }), 'listening');
await once(intake.listen(Number(publishPort), '127.0.0.1'), 'listening');
console.error('listening');
