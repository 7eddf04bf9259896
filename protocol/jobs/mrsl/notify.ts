import type { JobSpec } from '../spec.ts';
import { choice, malformed, Objection, quote } from './findings.ts';

const MESSENGERS = ['JABBER', 'MSN', 'ICQ', 'AOL', 'YAHOO'];
const MAIL_ADDRESS = /^(?:[\w'+-]+\.)*[\w'+-]*[\w+-]@(?:[a-z\d][a-z\d-]*\.)+[a-z]{2,}$/i;
const LONGEST_MAIL_ADDRESS = 254;

/** A message that cannot be sent is no reason to hold back the job, in the original or here. */
const unsent = (why: string): Objection => new Objection('warning', why);

export function readRecipient(text: string): JobSpec['notify'][number] {
  const [, label, address = text] = /^([a-z-]+)\s*:(?!\/\/)\s*(.*)$/is.exec(text) ?? [];
  const guess = address.includes('://') ? 'WEBHOOK' : 'MAIL';
  const kind = choice(label ?? guess, ['MAIL', 'EMAIL', 'WEBHOOK', ...MESSENGERS]);
  if (MESSENGERS.includes(kind))
    throw unsent(`${kind.toLowerCase()} messages are not sent. Use a mail address or a webhook URL`);
  if (kind === 'WEBHOOK') {
    if (/^https?:\/\/\S+$/i.test(address) && URL.canParse(address)) return { webhook: address };
    throw malformed('a webhook is an http:// or https:// address');
  }
  if (/^(settings)?$/i.test(address))
    throw unsent('no address is saved for you, so this mail is not sent. Write the address here');
  if (address.length <= LONGEST_MAIL_ADDRESS && MAIL_ADDRESS.test(address)) return { mail: address };
  throw malformed(`${quote(address)} is not a mail address. Write one a line, as you@example.org`);
}
