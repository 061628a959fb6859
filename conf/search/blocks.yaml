# The SC blocks and widths of the paper's networks, with the recipe left as it is.
space:
  model.blocks.0: &blocks [[2, 1, 2], [3, 1, 1, 2], [3, 2, 2, 4], [4, 2, 2, 4, 6]]
  model.blocks.1: *blocks
  model.blocks.2: *blocks
  model.blocks.3: *blocks
  model.blocks.4: *blocks
  model.neck_block: *blocks
  model.width: {times: [0.5, 0.75, 1.25]}
  size: {times: [0.684, 0.842]}  # 416 and 512 px, from 608

guesses:
  - {}
  - {model: sc-32}
  - {model: sc-47}
  - {model: sc-59}

changes: 2
