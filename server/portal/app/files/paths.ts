export const join = (folder: string, name: string): string => [folder, name].filter(Boolean).join('/');
export const nameOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);
export const parentOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf('/')));

/** A browser resolves `.` and `..` in an address, so a request with them would mean another path. */
export function tidy(typed: string): string {
  const names: string[] = [];
  for (const name of typed.split('/')) {
    if (name === '..') names.pop();
    else if (name !== '' && name !== '.') names.push(name);
  }
  return names.join('/');
}

/** In what a user has typed, a leading `~` is the home. */
export const typedPath = (typed: string): string => tidy(typed.replace(/^~(?=\/|$)/, ''));
