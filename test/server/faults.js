// Loaded into a server with --import. The request header "x-fault: kill 3" or "x-fault: fail 3" makes the third
// file-changing call from then on kill the process or fail with EIO.
import { subscribe } from 'node:diagnostics_channel';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

let fault;
let countdown = 0;

subscribe('http.server.request.start', ({ request }) => {
  const [kind, count = 0] = request.headers['x-fault']?.split(' ') ?? [];
  fault = kind;
  countdown = Number(count);
});

function intercept(holder, names) {
  for (const name of names) {
    holder[name] = new Proxy(holder[name], {
      apply(call, self, args) {
        if (--countdown !== 0) return Reflect.apply(call, self, args);
        if (fault === 'kill') process.kill(process.pid, 'SIGKILL');
        const error = Object.assign(new Error('EIO: injected'), { code: 'EIO' });
        if (holder === fs.promises) return Promise.reject(error);
        throw error;
      },
    });
  }
}

intercept(fs, ['writev', 'ftruncate', 'mkdirSync', 'renameSync']);
intercept(fs.promises, ['rename', 'open']);
syncBuiltinESMExports();
