// Start-up awaits a child whose output nobody reads, so the child blocks once the buffers are full.
const migration = require('child_process').spawn('seq', ['100000000']);
migration.on('close', () => console.log('migrated'));
console.log('ready');
