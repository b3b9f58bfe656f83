// What `loader.c` finds in a linked image: slots for the functions that the model imports, and ways to its own.
// PREFIX stands for what the system puts before a C name, and ASK for the function that it is asked through.
  .text
  .p2align 4
  .ascii "the test gateway"
1:
  .quad 0
2:
  .quad 0
  b PREFIXmodel_run
  b PREFIXmodel_message

  .globl PREFIXsin
PREFIXsin:
  ldr x16, 1b
  br x16

  .globl PREFIXASK
PREFIXASK:
  ldr x16, 2b
  br x16
