"""The designs of ``podlink build``. ``podlink_boards.boards`` lists them."""
