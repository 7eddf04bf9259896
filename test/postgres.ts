/** One PostgreSQL server for all tests of the project "postgres". */
import { Postgres } from '../experiments/lab/postgres.ts';

export default async function setup({ provide }) {
  const postgres = await Postgres.create();
  provide('postgres', postgres.url);
  return () => postgres.remove();
}
