all:
  hosts:
    h:
      big: 123456789012345678901234567890
      signs: [+1, -0, -0x1f, -1:30, 1:30.5, -0.0, 1.0e+16, 0.00001, 1_0.5]
      times: [2001-12-14 21:59:43.10 -5, 2001-1-2T3:04:05Z, 2001-12-14 21:59:43]
      tags: [!!int "7", !!float 1, !!bool "yes", !!null x, !unsafe "{{ x }}", !unsafe "12"]
      keys: {1: a, 1.5: b}
      block: |
        line
      folded: >-
        a
        b
