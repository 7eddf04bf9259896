/** Users write expressions and the scheduler evaluates them, so everything about one is bounded. */

export const MAX_EXPRESSION_LENGTH = 8192;
export const MAX_NESTING = 64;
/** Of `.name` and `[index]` in a row. */
export const MAX_SELECTIONS = 16;
/** A step is one operand, one item of a list, or `LETTERS_PER_STEP` of text. This also bounds what can be built. */
export const MAX_STEPS = 20_000;
export const LETTERS_PER_STEP = 16;
/** Attributes that refer to each other nest deeper than their text does. */
export const MAX_EVALUATION_DEPTH = 500;
export const MAX_STRING_LENGTH = 65_536;
export const MAX_PATTERN_LENGTH = 1000;
/** In instructions of the compiled pattern: `a{1000}` is short to write and long to run. */
export const MAX_PATTERN_SIZE = 2000;
