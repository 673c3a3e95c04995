"""The stage that remembers what each key has been doing. It needs no labels.

Every observed event updates its keys' rows in one table. A row's entries describe the past before
it, and the row against that past. They come in groups, of four families:

- pace: how often a key's events come;
- pair: whether a key has been with this partner before, such as a card with a device;
- trend: how a number compares with the key's own past;
- span: the time between two times of one row.

`planning.py` chooses the groups from the events alone, so the state is a record of events, and
nothing learned. Which groups become columns is up to `training/history_choice.py`.
"""
