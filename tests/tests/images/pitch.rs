//! With a pitch, compiled code reads nothing but the rows' own pixels.

use crate::folder::{Folder, has};

/// Each row has a page to itself, with an unreadable one on each side. It ends that page, and then starts it.
const PROGRAM: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include "m.h"

static void grow(olc_buffer *buffer) {
  if (buffer->needed > buffer->capacity) buffer->data = realloc(buffer->data, buffer->capacity = buffer->needed);
}

int main(void) {
  const int64_t page = sysconf(_SC_PAGESIZE), rows = 12;
  char *pages = mmap(NULL, (2 * rows + 2) * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int row = 0; row < rows; row++) mprotect(pages + (2 * row + 1) * page, page, PROT_READ);
  olc_tensor output = {0};
  olc_buffer workspace = {0};
  for (int64_t width = LEAST; width <= MOST; width += 2) {
    for (int ends = 0; ends < 2; ends++) {
      char *first = pages + page + ends * (page - width * CHANNELS);
      olc_tensor inputs[] = {{{first, rows * 2 * page, 0}, 2, 2, {rows, 2 * page}}, {{first, 0, 0}, 2, 2, {0, width}}};
      int32_t status;
      while ((status = m_run(inputs, &output, &workspace, NULL)) == OLC_GROW) {
        grow(&workspace);
        grow(&output.buffer);
      }
      if (status != OLC_OK) return puts(m_message(status)), 1;
    }
  }
  return 0;
}
"#;

const PINNED_WIDTH: usize = 74;

#[test]
fn no_byte_of_a_gap_is_read() {
    if !has("cc") {
        return;
    }
    let folder = Folder::with(&[]);
    folder.write("main.c", PROGRAM);
    let mut faults = Vec::new();
    for (format, channels, stage) in [
        ("rgb", 3, "operation = 'blur'\nsize = 5"),
        ("rgb", 3, "operation = 'color-convert'\nto = 'grey'"),
        ("rgb", 3, "operation = 'expression'\nformula = 'image.g'"),
        ("rgb", 3, "operation = 'resize'\nwidth = 20\nheight = 5\nmethod = 'bicubic'\nlike = 'pillow'"),
        ("rgba", 4, "operation = 'normalise'\nlayout = 'planar'"),
        ("grey", 1, "operation = 'resize'\nwidth = 37\nheight = 6\nmethod = 'nearest'"),
        ("grey", 1, "operation = 'affine-warp'\nmatrix = [[1, 0.1, 3], [0, 1, 0]]"),
        ("rgb", 3, "operation = 'affine-warp'\nmatrix = [[1, 0.1, 3], [0, 1, 0]]"),
        ("rgb", 3, "operation = 'flip'\ndirection = 'diagonal'"),
        ("rgb", 3, "operation = 'color-convert'\nto = 'i420'"),
        ("nv12", 1, "operation = 'color-convert'\nto = 'rgb'"),
    ] {
        folder.write(
            "p.toml",
            format!("version = 1\n[[inputs]]\nformat = '{format}'\npitch = 'open'\n[[stages]]\n{stage}"),
        );
        for (flags, [least, most]) in
            [(String::new(), [2, 140]), (format!("--dim width={PINNED_WIDTH}"), [PINNED_WIDTH; 2])]
        {
            folder.run(&format!("olc compile p.toml --name m -o m.o {flags}")).succeeds();
            folder
                .run(&format!(
                    "cc main.c m.o -lm -DCHANNELS={channels} -DLEAST={least} -DMOST={most} -o main"
                ))
                .succeeds();
            let outcome = folder.run("./main");
            faults
                .extend((outcome.code != Some(0)).then(|| format!("{format} {flags}: {stage}: {outcome:?}")));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
