/** The command that starts a pilot, and the first script that it fetches. */
import { hash } from 'node:crypto';

export const START_SCRIPT_PATH = '/pilot/start.sh';

export function shellQuote(word: string): string {
  return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

/**
 * It holds only the address and the authority, so a printed command outlives upgrades of the server. The token goes to
 * curl on its standard input, where `ps` does not show it.
 */
export function startScript(url: string, caPem = ''): string {
  return `MIG_URL=${shellQuote(url)}
MIG_CA=${shellQuote(caPem.trim())}
mig_fetch() {
  printf 'header = "Authorization: Bearer %s"\\n' "$MIG_RESOURCE_TOKEN" |
    curl -q -fsS -K - --connect-timeout 30 --speed-limit 1 --speed-time 60 --cacert /dev/fd/3 --capath /nonexistent "$MIG_URL/pilot/$1" 3<<EOF
$MIG_CA
EOF
}
mig_install=$(mig_fetch install.sh) || { echo "mig: $MIG_URL did not accept this resource's token, or is away" >&2; exit 1; }
eval "$mig_install"`;
}

/** The script comes unverified, and is run only if it has the digest that the command holds. Options may follow. */
export function startCommand(url: string, caPem: string | undefined, token: string): string {
  const fetch = `s=$(curl -q -fsSkg --retry 5 "${url}${START_SCRIPT_PATH}")`;
  const check = `[ "$(printf %s "$s" | sha256sum)" = "${hash('sha256', startScript(url, caPem))}  -" ]`;
  return `MIG_RESOURCE_TOKEN=${token} sh -c ${shellQuote(`${fetch} && ${check} && eval "$s"; echo "mig: could not get the right start script" >&2; exit 1`)} mig-pilot`;
}
