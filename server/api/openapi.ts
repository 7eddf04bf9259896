import { createRequire } from 'node:module';
import { z } from 'zod';
import { statusOfCode } from '../errors.ts';
import { BYTES, type Operation } from './operation.ts';

const errorSchema = z.object({ error: z.object({ code: z.enum(Object.keys(statusOfCode)), message: z.string() }) });

function jsonSchema(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io });
  return rest;
}

const json = (schema: object): object => ({ 'application/json': { schema } });

function parametersOf({ path, query }: Operation): object[] {
  const inPath = Array.from(path.matchAll(/\{(\w+)\}/g), ([, name]) => ({
    name,
    in: 'path',
    required: true,
    description: path.startsWith('/jobs') ? "A job's id, or `last` for your latest" : undefined,
    schema: { type: 'string' },
  }));
  const fields = Object.entries((query && jsonSchema(query, 'input').properties) ?? {});
  return [...inPath, ...fields.map(([name, schema]) => ({ name, in: 'query', schema }))];
}

function successOf({ result }: Operation): object {
  if (!result) return { 204: { description: 'Done' } };
  const content = result === BYTES ? { 'application/octet-stream': {} } : json(jsonSchema(result, 'output'));
  return { 200: { description: 'Done', content } };
}

export function describeApi(operations: Operation[], url: string): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const operation of operations) {
    const { id, method, path, summary, forOperators, describedBody: body = operation.body } = operation;
    paths[`/api${path}`] = {
      ...paths[`/api${path}`],
      [method.toLowerCase()]: {
        operationId: id,
        summary,
        description: forOperators && 'For operators only.',
        parameters: parametersOf(operation),
        requestBody: body && { required: !body.safeParse({}).success, content: json(jsonSchema(body, 'input')) },
        responses: { ...successOf(operation), default: { $ref: '#/components/responses/Refusal' } },
      },
    };
  }
  const user = url.startsWith('https:') ? { type: 'mutualTLS' } : { type: 'http', scheme: 'bearer' };
  return {
    openapi: '3.1.0',
    info: { title: 'MiG jobs', version: createRequire(import.meta.url)('#package').version },
    servers: [{ url }],
    security: [{ user: [] }],
    paths,
    components: {
      securitySchemes: { user },
      responses: { Refusal: { description: 'Refused or failed', content: json(jsonSchema(errorSchema, 'output')) } },
    },
  };
}
