{
  'variables': {
    'core': ['inputs.c', 'pager.c', 'text.c'],
    'common': ['handles.c', 'offset.c', 'program.c', 'regions.c'],
    'wrappers': [
      'aio.c', 'attributes.c', 'buffers.c', 'control.c', 'copy.c', 'environment.c', 'exec.c', 'faults.c', 'filter.c', 'listing.c',
      'map.c', 'next.c', 'open.c', 'read.c', 'rename.c', 'seek.c', 'spawn.c', 'streams.c', 'syscall.c', 'walk.c', 'write.c',
    ],
    'listener': [
      'start.c', 'listener/caller.c', 'listener/calls.c', 'listener/door.c', 'listener/locks.c', 'listener/names.c',
      'listener/paths.c', 'listener/swaps.c',
    ],
    # See start.c. Before glibc 2.34, threads are in a library of their own.
    'for_old_glibc': ['-Wl,--wrap=__libc_start_main', '-Wl,--no-as-needed', '-l:libpthread.so.0'],
    # The tests also build with -Dsanitize=1, for ASan and UBSan.
    'sanitize%': 0,
  },
  'target_defaults': {
    # node-gyp's own would make open and open64 one name.
    'defines!': ['_FILE_OFFSET_BITS=64', '_LARGEFILE_SOURCE'],
    'defines': ['_GNU_SOURCE'],
    'cflags': [
      '-std=gnu11', '-O2', '-g', '-fPIC', '-fno-plt', '-fvisibility=hidden', '-U_FORTIFY_SOURCE',
      # libc's headers promise that arguments are not null, but programs pass null all the same.
      '-fno-delete-null-pointer-checks',
      '-Wall', '-Wextra', '-Wshadow', '-Werror', '-Wno-missing-attributes', '-Wno-unknown-warning-option',
    ],
    'ldflags': ['-Wl,--as-needed', '-Wl,-z,now', '-Wl,-z,relro', '-Wl,-z,noseparate-code', '-Wl,-Bsymbolic'],
    'conditions': [
      ['sanitize==1', {
        'cflags': ['-fsanitize=address,undefined', '-fno-sanitize-recover=all'],
        'ldflags': ['-fsanitize=address,undefined'],
      }],
    ],
  },
  'targets': [
    {'target_name': 'mig-shim', 'type': 'loadable_module', 'sources': ['<@(core)', '<@(common)', '<@(wrappers)']},
    {'target_name': 'mig-audit', 'type': 'loadable_module', 'sources': ['<@(core)', 'audit.c']},
    {
      'target_name': 'mig-exec', 'type': 'executable', 'libraries': ['<@(for_old_glibc)'],
      'sources': ['<@(core)', '<@(common)', '<@(listener)', 'launcher.c'],
    },
    {
      'target_name': 'mig-job', 'type': 'executable', 'libraries': ['<@(for_old_glibc)'],
      'sources': ['<@(core)', '<@(common)', '<@(listener)', 'supervisor.c'],
    },
  ],
}
