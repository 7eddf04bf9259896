/** Pages are named after the `#`, as in `#/files?path=data`, so the server has only one. */
import { type Query, withQuery } from './api.ts';
import { Store } from './store.ts';

export interface Route {
  page: string;
  query: Partial<Record<string, string>>;
}

function present(): Route {
  const [, page = '', query = ''] = /^#\/([^?]*)\??(.*)/s.exec(location.hash) ?? [];
  return { page: page || 'jobs', query: Object.fromEntries(new URLSearchParams(query)) };
}

export const route = new Store(present());
addEventListener('hashchange', () => route.set(present()));

export function href(page: string, query?: Query): string {
  return withQuery(`#/${page}`, query);
}

/** Of a job or a campaign. */
export function hrefOf(id: string): string {
  return href(id.startsWith('c') ? 'campaign' : 'job', { id });
}

/** Changes the present page's query, without an entry in the history. */
export function amend(changes: Query): void {
  location.replace(href(route.value.page, { ...route.value.query, ...changes }));
  route.set(present());
}
