import type { Compilable, CompiledQuery, QueryResult } from 'kysely';
import type { Sql } from './database.ts';

const MARK = '\0';

/**
 * For the few queries that every job makes, where building one costs more than running it. It is built once, with a
 * stand-in for each value, so `build` must pass the values on as they are.
 */
export function prepared<Values extends object, Row = unknown>(
  build: (sql: Sql, values: Values) => Compilable<Row>,
): (sql: Sql, values: Values) => Promise<QueryResult<Row>> {
  const byDialect = new WeakMap<object, CompiledQuery<Row>>();
  return (sql, values) => {
    const { adapter } = sql.getExecutor();
    let query = byDialect.get(adapter);
    if (!query) {
      query = build(sql, new Proxy(values, { get: (_, name) => MARK + String(name) })).compile();
      byDialect.set(adapter, query);
    }
    const parameters = query.parameters.map((parameter) =>
      typeof parameter === 'string' && parameter[0] === MARK
        ? (values[parameter.slice(1) as keyof Values] ?? null)
        : parameter,
    );
    return sql.executeQuery({ query: query.query, queryId: query.queryId, sql: query.sql, parameters });
  };
}
