import type { Command } from 'commander';
import { collect, declare } from './jobs/declare.ts';

const ADD_NOTES = `The command holds the resource's token and is shown only once. It serves any number of nodes at a time.
The pilot's options, such as --scratch DIR, go at its end: see mig pilot --help.`;

const MIN_PRICE = 'the price of a started CPU-hour, as a number or a formula; 0 is free';

const KEY_FILE = [
  '--key-file <FILE>',
  'write the key for mig factory there, in place of printing the command',
] as const;

function addResourceCommands(program: Command): void {
  const resource = program.command('resource').description('manage the machines that run jobs');
  const resources = () => import('./jobs/resources.ts');
  declare(resource, 'add', 'register a resource, and print the command that starts a pilot for it', {
    examples: ['mig resource add cluster --group physics', 'mig resource add desk --personal | ssh desk sh'],
    notes: ADD_NOTES,
    work: async () => (await resources()).add,
  })
    .argument('<name>')
    .option('--personal', 'it runs only your jobs; any user may add such a one')
    .option('--group <NAME>', "it takes only these groups' jobs; may be repeated", collect)
    .option('--sandbox', 'it is less trusted, and takes only jobs that allow that')
    .option('--min-price <FORMULA>', MIN_PRICE)
    .option(...KEY_FILE);
  declare(resource, 'list', 'list the resources and their pilots', { work: async () => (await resources()).list });
  declare(resource, 'set', 'change whose jobs a resource takes, or its price', {
    examples: ['mig resource set cluster --group physics --group biology', 'mig resource set cluster --everyone'],
    work: async () => (await resources()).set,
  })
    .argument('<name>')
    .option('--group <NAME>', 'replace its groups; may be repeated', collect)
    .option('--everyone', 'take it out of its groups')
    .option('--sandbox', 'mark it as less trusted')
    .option('--no-sandbox', 'take that mark away')
    .option('--min-price <FORMULA>', MIN_PRICE);
  const summaries = {
    pause: 'give a resource no new jobs',
    resume: 'give a paused resource jobs again',
    renew: "revoke a resource's token, and print a new command",
    remove: 'forget a resource, and revoke its token',
  };
  for (const name of Object.keys(summaries) as (keyof typeof summaries)[]) {
    const command = declare(resource, name, summaries[name], { work: async () => (await resources())[name] }).argument(
      '<name>',
    );
    if (name === 'renew') command.option(...KEY_FILE);
  }
}

function addEnvironmentCommands(program: Command): void {
  const env = program
    .command('env')
    .description('manage runtime environments: variables and inputs that jobs ask for by name');
  const environments = () => import('./jobs/environments.ts');
  declare(env, 'add', 'define a runtime environment, or replace it', {
    examples: [
      "mig env add BLAST-2 -e BLAST_HOME=/opt/blast -e 'PATH=$BLAST_HOME/bin:$PATH' --resource cluster",
      "mig env add HG38 -i hg38=@genomes/hg38 -e 'REFERENCE=$MIG_JOBDIR/hg38' --resource '*'",
    ],
    work: async () => (await environments()).add,
  })
    .argument('<name>', 'it is put in upper case')
    .option('--description <TEXT>', 'for mig env list')
    .option('-e, --env <NAME=VALUE>', 'a variable; may be repeated', collect)
    .option('-i, --input <[NAME=]REMOTE>', 'a path in a share, or a URL; may be repeated', collect)
    .option('--resource <WILDCARD>', 'the resources that offer it; may be repeated', collect);
  declare(env, 'list', 'list the runtime environments', { work: async () => (await environments()).list });
  declare(env, 'remove', 'forget a runtime environment', { work: async () => (await environments()).remove }).argument(
    '<name>',
  );
}

function addGroupCommands(program: Command): void {
  const group = program.command('group').description('manage groups, which decide whose jobs a resource takes');
  const groups = () => import('./jobs/groups.ts');
  declare(group, 'add', 'make a group, or add users to one', {
    examples: ['mig group add physics alice bob'],
    work: async () => (await groups()).add,
  })
    .argument('<name>')
    .argument('[user...]');
  declare(group, 'list', 'list the groups and their members', { work: async () => (await groups()).list });
  declare(group, 'drop', 'take users out of a group', { work: async () => (await groups()).drop })
    .argument('<name>')
    .argument('<user...>');
  declare(group, 'remove', 'forget a group', { work: async () => (await groups()).remove }).argument('<name>');
}

const FACTORY_HELP = `
Example:
  mig resource add cluster --key-file cluster.key
  mig factory factory.toml

with this in factory.toml:
  key = "cluster.key"

  [entry.short]
  launcher = "slurm"
  time = "4h"
  cores = 8
  max-pilots = 50`;

function addFactoryCommand(program: Command): void {
  program
    .command('factory <file>')
    .description('start pilots through Slurm or ssh while jobs wait for them')
    .option('--once', 'do one round and exit, as from cron')
    .option('--check', 'check the settings, and start nothing')
    .option('--quiet', 'log only problems')
    .addHelpText('after', FACTORY_HELP)
    .action(async (file, options) => (await import('./factory.ts')).runFactory(file, options));
}

export function addGridCommands(program: Command): void {
  declare(program, 'portal', 'print a link that signs a browser in to the portal, once', {
    examples: ['mig portal', 'mig portal --invite ada'],
    work: async () => (await import('./portal.ts')).portal,
  }).option('--invite <USER>', 'a link for that user, good for a week; for operators');
  declare(program, 'renew', "replace your profile's certificate with a new one, before it expires", {
    work: async () => (await import('./renew.ts')).renew,
  });
  addResourceCommands(program);
  addFactoryCommand(program);
  addEnvironmentCommands(program);
  addGroupCommands(program);
}
