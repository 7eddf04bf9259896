/** The pilot on its own, as a resource fetches it. */
import { Command } from 'commander';
import { messageOf } from '../protocol/errors.ts';
import { describePilot } from './options.ts';

try {
  await describePilot(new Command('mig-pilot')).parseAsync();
} catch (error) {
  console.error(`mig: ${messageOf(error)}`);
  process.exit(1);
}
