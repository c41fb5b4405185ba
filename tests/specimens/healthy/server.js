// An idle cluster: a primary, and a worker that listens and has a thread of its own.
const cluster = require('cluster');
const { Worker } = require('worker_threads');

if (cluster.isPrimary) {
  cluster.fork().on('listening', () => console.log('ready'));
} else {
  new Worker("require('worker_threads').parentPort.on('message', () => {})", { eval: true })
    .on('online', () => require('http').createServer().listen(0, '127.0.0.1'));
}
