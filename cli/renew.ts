import { X509Certificate } from 'node:crypto';
import { MigError } from '../protocol/errors.ts';
import { loadProfile } from '../protocol/profile.ts';
import { portableProfileSchema, writeProfileFolder } from '../server/auth/profiles.ts';
import type { Work } from './jobs/session.ts';

export const renew: Work = async (session) => {
  const { url, identity, folder = '' } = loadProfile();
  if (!identity) throw new MigError('usage', 'this profile has a token, which does not expire');
  const profile = portableProfileSchema.parse(await session.api.freshProfile());
  await writeProfileFolder(folder, { ...profile, url });
  const expires = new Date(new X509Certificate(profile.cert ?? '').validTo).toISOString();
  session.print([{ user: profile.user, expires }], () => [
    [`The new certificate of ${profile.user} is good until ${expires.slice(0, 10)}.`],
  ]);
};
