import type { Command } from 'commander';

export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .summary('say what this machine allows, and how a program would be served')
    .argument('[program...]', 'programs to look at')
    .option('--json', 'print JSON')
    .addHelpText('after', '\nExample:\n  mig doctor samtools ./aligner')
    .action(async (programs: string[], options) => (await import('./doctor.ts')).doctor(programs, options));
}
