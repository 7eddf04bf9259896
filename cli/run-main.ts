/** `mig run` alone. The build makes one script of it, since loading its modules one by one would double its start-up. */
import { main } from './program.ts';
import { addRunCommand, OUR_FAILURE } from './run-command.ts';

void main(addRunCommand, OUR_FAILURE);
