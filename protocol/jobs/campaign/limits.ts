/** In one campaign, counting one round of a step that repeats. */
export const MOST_JOBS = 1_000_000;
export const MOST_STEPS = 10_000;
export const MOST_SUBMISSION_BYTES = 64 * 1024 * 1024;

export const STEP_NAME = /^(?!__proto__$)\w[\w.-]{0,63}$/;
export const VARIABLE_NAME = /^(?!__proto__$)[A-Za-z_]\w{0,63}$/;
