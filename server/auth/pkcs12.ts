/** RFC 7292. node-forge's own writer takes only RSA keys, so its parts are assembled here for P-256. */
import { createHash, createHmac, createPrivateKey, randomBytes, X509Certificate } from 'node:crypto';
import forge from 'node-forge';

type Node = forge.asn1.Asn1;

const { asn1, pki } = forge;
const { Class, Type } = asn1;

const ITERATIONS = 2048;
/** RFC 7292 appendix B.3: the purpose byte that derives an integrity key. */
const MAC_KEY_PURPOSE = 3;

const sequence = (...items: Node[]): Node => asn1.create(Class.UNIVERSAL, Type.SEQUENCE, true, items);
const set = (...items: Node[]): Node => asn1.create(Class.UNIVERSAL, Type.SET, true, items);
const explicit = (item: Node): Node => asn1.create(Class.CONTEXT_SPECIFIC, 0, true, [item]);
const primitive = (type: forge.asn1.Type, value: string): Node => asn1.create(Class.UNIVERSAL, type, false, value);
const octets = (bytes: Buffer): Node => primitive(Type.OCTETSTRING, bytes.toString('binary'));
const integer = (value: number): Node => primitive(Type.INTEGER, asn1.integerToDer(value).getBytes());
const oid = (name: string): Node => primitive(Type.OID, asn1.oidToDer(pki.oids[name] as string).getBytes());
const encode = (node: Node): Buffer => Buffer.from(asn1.toDer(node).getBytes(), 'binary');
const dataContent = (bytes: Buffer): Node => sequence(oid('data'), explicit(octets(bytes)));

function certificateBag(pem: string, ...attributes: Node[]): Node {
  const certificate = sequence(oid('x509Certificate'), explicit(octets(new X509Certificate(pem).raw)));
  return sequence(oid('certBag'), explicit(certificate), ...attributes);
}

function keyBag(pem: string, password: string, attributes: Node): Node {
  const key = asn1.fromDer(createPrivateKey(pem).export({ type: 'pkcs8', format: 'der' }).toString('binary'));
  const options = { algorithm: 'aes256', prfAlgorithm: 'sha256', count: ITERATIONS, saltSize: 16 } as const;
  return sequence(oid('pkcs8ShroudedKeyBag'), explicit(pki.encryptPrivateKeyInfo(key, password, options)), attributes);
}

function macData(content: Buffer, password: string): Node {
  const salt = randomBytes(16);
  const saltBuffer = forge.util.createBuffer(salt.toString('binary'));
  const key = forge.pkcs12.generateKey(password, saltBuffer, MAC_KEY_PURPOSE, ITERATIONS, 32, forge.md.sha256.create());
  const mac = createHmac('sha256', Buffer.from(key.getBytes(), 'binary')).update(content).digest();
  return sequence(
    sequence(sequence(oid('sha256'), primitive(Type.NULL, '')), octets(mac)),
    octets(salt),
    integer(ITERATIONS),
  );
}

/** The password is made here: 120 random bits need no costly key derivation. */
export function toPkcs12(identity: { user: string; ca: string; cert: string; key: string }): {
  file: Buffer;
  password: string;
} {
  const password = randomBytes(15).toString('hex');
  const attributes = set(
    sequence(oid('friendlyName'), set(primitive(Type.BMPSTRING, identity.user))),
    sequence(oid('localKeyId'), set(octets(createHash('sha1').update(identity.cert).digest()))),
  );
  const certificates = sequence(certificateBag(identity.cert, attributes), certificateBag(identity.ca));
  const keys = sequence(keyBag(identity.key, password, attributes));
  const content = encode(sequence(dataContent(encode(certificates)), dataContent(encode(keys))));
  return { file: encode(sequence(integer(3), dataContent(content), macData(content, password))), password };
}
