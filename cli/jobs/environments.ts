import type { RuntimeEnvironment } from '../../protocol/jobs/api.ts';
import { inputOption, variableOption } from '../../protocol/jobs/job-options.ts';
import type { Work } from './session.ts';

interface EnvironmentOptions {
  description?: string;
  env?: string[];
  input?: string[];
  resource?: string[];
}

export const add: Work<EnvironmentOptions> = async (session, [typed = ''], options) => {
  const { description, env = [], input = [], resource: offeredBy = [] } = options;
  const name = typed.toUpperCase();
  const environment = {
    name,
    description,
    variables: env.map((text) => variableOption(text, process.env)),
    inputs: input.map(inputOption),
    offeredBy,
  };
  await session.api.putEnvironment(environment);
  const where = offeredBy.join(', ') || 'pilots that declare it; --resource names others';
  session.print([environment], () => [[`${name} is offered by ${where}.`]]);
};

function environmentRow({ name, offeredBy, variables, inputs, description = '' }: RuntimeEnvironment): string[] {
  const names = (items: { name: string }[]) => items.map((item) => item.name).join(', ');
  return [name, offeredBy.join(', '), names(variables), names(inputs), description];
}

export const list: Work = async (session) => {
  const environments = await session.api.environments();
  session.print(environments, () => [
    ['NAME', 'OFFERED BY', 'VARIABLES', 'INPUTS', 'DESCRIPTION'],
    ...environments.map(environmentRow),
  ]);
};

export const remove: Work = async (session, [typed = '']) => {
  const name = typed.toUpperCase();
  await session.api.remove('environments', name);
  session.print([{ removed: name }], () => [[`Removed ${name}.`]]);
};
