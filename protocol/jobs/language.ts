import { decode } from './tables/text.ts';

type Language = 'mrsl' | 'jdl' | 'workflow';

/** By the file's name, and otherwise by how it starts. */
export function languageOf(file: string, bytes: Buffer): Language {
  if (/\.mrsl$/i.test(file)) return 'mrsl';
  if (/\.jdl$/i.test(file)) return 'jdl';
  if (/\.(ya?ml|json)$/i.test(file)) return 'workflow';
  const lines = decode(bytes).split(/[\r\n]+/, 1000);
  const first = lines.map((line) => line.trim()).find((line) => line !== '' && !line.startsWith('#')) ?? '';
  if (/^(\[|\/[/*]|\w+\s*=)/.test(first)) return 'jdl';
  return /^(\{|---|%YAML|["']?\w+["']?\s*:(\s|$))/.test(first) ? 'workflow' : 'mrsl';
}
