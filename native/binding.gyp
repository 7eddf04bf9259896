{
  'variables': {
    'core': ['inputs.c', 'pager.c', 'text.c'],
    'wrappers': [
      'aio.c', 'attributes.c', 'control.c', 'copy.c', 'environment.c', 'exec.c', 'listing.c', 'map.c', 'next.c',
      'offset.c', 'open.c', 'program.c', 'read.c', 'rename.c', 'spawn.c', 'streams.c', 'syscall.c', 'walk.c', 'write.c',
    ],
    'old_start': '-Wl,--wrap=__libc_start_main',
    # The tests also build with -Dsanitize=1, for ASan and UBSan.
    'sanitize%': 0,
  },
  'target_defaults': {
    # node-gyp's own would make open and open64 one name.
    'defines!': ['_FILE_OFFSET_BITS=64', '_LARGEFILE_SOURCE'],
    'defines': ['_GNU_SOURCE'],
    'cflags': [
      '-std=gnu11', '-O2', '-g', '-fPIC', '-fvisibility=hidden', '-U_FORTIFY_SOURCE',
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
    { 'target_name': 'mig-shim', 'type': 'loadable_module', 'sources': ['<@(core)', '<@(wrappers)'] },
    { 'target_name': 'mig-audit', 'type': 'loadable_module', 'sources': ['<@(core)', 'audit.c'] },
    { 'target_name': 'mig-exec', 'type': 'executable', 'sources': ['launcher.c', 'start.c'], 'ldflags': ['<(old_start)'] },
    { 'target_name': 'mig-job', 'type': 'executable', 'sources': ['supervisor.c', 'start.c', 'text.c'], 'ldflags': ['<(old_start)'] },
  ],
}
