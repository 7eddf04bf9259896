import { BlockList, isIP } from 'node:net';
import { MigError, messageOf } from '../errors.ts';
import { type Address, parseAddress } from './address.ts';

/** The proxy that the environment names for an address, by curl's rules: what works there must work here. */
export function proxyFor(address: Address, env: NodeJS.ProcessEnv = process.env): Address | undefined {
  const variable = [address.secure ? 'https_proxy' : 'http_proxy', 'all_proxy']
    .flatMap((name) => [name, name.toUpperCase()])
    .find((name) => env[name]?.trim());
  const exempt = (env.no_proxy || env.NO_PROXY || '').toLowerCase().split(/[,\s]+/);
  if (!variable || exempt.some((entry) => covers(entry, address))) return undefined;
  const proxy = String(env[variable]).trim();
  try {
    return parseAddress(proxy.includes('://') ? proxy : `http://${proxy}`);
  } catch (error) {
    throw new MigError('bad-proxy', `${variable} cannot be used: ${messageOf(error)}`);
  }
}

/** An entry is `*`, a domain, an IP address or a network such as `10.0.0.0/8`, and may end in a port. */
function covers(entry: string, { hostname, port }: Address): boolean {
  if (entry === '*') return true;
  const [, withoutPort = entry, onlyPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (Number(onlyPort) !== port) return false;
  const name = withoutPort.replace(/^\*?\.|\.$|[[\]]/g, '');
  const version = isIP(hostname);
  if (!version) return name !== '' && `.${hostname.replace(/\.$/, '')}`.endsWith(`.${name}`);

  const [family, addressBits] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [, network = '', prefixBits = addressBits] = /^([^/]*)(?:\/(\d+))?$/.exec(name) ?? [];
  if (isIP(network) !== version || Number(prefixBits) > addressBits) return false;
  const networks = new BlockList();
  networks.addSubnet(network, Number(prefixBits), family);
  return networks.check(hostname, family);
}
