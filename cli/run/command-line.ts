/** Node mangles arguments and variables that are not UTF-8. Such a one is read afresh, and goes to the launcher in hex. */
import { readFileSync } from 'node:fs';

/** native/launcher.c decodes whatever starts with this. */
const IN_HEX = '\x01hex:';

const isSuspect = (text = ''): boolean => text.includes('\ufffd') || text.startsWith(IN_HEX);
const inHex = (latin1: string): string => IN_HEX + Buffer.from(latin1, 'latin1').toString('hex');
const own = (file: string): string[] => readFileSync(`/proc/self/${file}`, 'latin1').split('\0').slice(0, -1);

/** `words` are the last of our own arguments. */
export function exactWords(words: string[]): string[] {
  if (!words.some(isSuspect)) return words;
  const typed = own('cmdline').slice(-words.length);
  return words.map((word, index) => (isSuspect(word) ? inHex(typed[index] ?? '') : word));
}

export function exactEnvironment(): NodeJS.ProcessEnv {
  const environment = { ...process.env };
  for (const entry of Object.values(environment).some(isSuspect) ? own('environ') : []) {
    const name = entry.slice(0, entry.indexOf('='));
    if (isSuspect(environment[name])) environment[name] = inHex(entry.slice(name.length + 1));
  }
  return environment;
}
