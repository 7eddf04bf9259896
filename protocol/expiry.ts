import { X509Certificate } from 'node:crypto';

const NOTICE_MS = 60 * 86_400_000;

/** When a certificate expires, if it is time to renew it. */
export function expiresSoon(pem: string): Date | undefined {
  try {
    const expiry = new Date(new X509Certificate(pem).validTo);
    return expiry.getTime() - Date.now() < NOTICE_MS ? expiry : undefined;
  } catch {
    // Whoever uses a damaged one says what is wrong with it.
    return undefined;
  }
}
