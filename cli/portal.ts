import { localTime } from './jobs/render.ts';
import type { Work } from './jobs/session.ts';

export const portal: Work<{ invite?: string }> = async (session, _, { invite }) => {
  const link = await session.api.link(invite);
  session.print([link], () => [[link.url]]);
  if (!session.json) session.notify(`it signs in as ${link.user}, once, until ${localTime(link.expiresAt)}`);
};
