import { BYPASS } from './layout.ts';

/** Each completes a sentence that starts with a program's name. */
export const WHY_BYPASSING: Record<number, string> = {
  [BYPASS.STATIC]: 'is statically linked',
  [BYPASS.OTHER_LIBC]: 'is not built for glibc',
  [BYPASS.SANDBOX]: 'starts a sandbox',
  [BYPASS.FOREIGN]: 'is not built for x86-64',
  [BYPASS.ELSEWHERE]: 'starts containers outside the job',
  [BYPASS.GO]: 'is a Go program',
  [BYPASS.PRIVILEGED]: 'runs with raised privileges',
  [BYPASS.UNREADABLE]: 'cannot be looked into',
  [BYPASS.ASKED]: 'is started without the shim',
};
