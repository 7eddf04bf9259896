/** Each runs as it is, in an empty home. */
export const EXAMPLES = {
  'A job': `name: hello
commands:
  - uname -a | tee machine.txt
outputs: machine.txt=examples/machine.txt
needs: { cpus: 1, memory: 256M, time: 5m }
`,
  'A sweep': `name: factors
each:
  n: 1000001..1000040
commands: factor {n} > factors.txt
outputs: factors.txt=examples/factors/{n}.txt
`,
  'A workflow': `name: primes
steps:
  count:
    each:
      block: 1..12
    commands: seq {block}00000 {block}99999 | factor | awk 'NF == 2' | wc -l > count
    outputs: count=examples/counts/{block}
  sum:
    after: count
    inputs: examples/counts
    commands: cat counts/* | awk '{ sum += $1 } END { print sum }' | tee total
    outputs: total=examples/primes.txt
  report:
    after: { step: count, on: failure }
    commands: echo some blocks failed
`,
  mRSL: `::EXECUTE::
date | tee date.txt

::OUTPUTFILES::
date.txt examples/date.txt

::CPUTIME::
60
`,
  JDL: `[
  Executable = "/bin/uname";
  Arguments = "-a";
  StdOutput = "machine.txt";
  OutputSandbox = {"machine.txt"};
  Requirements = other.GlueCEInfoTotalCPUs >= 1;
]
`,
};
