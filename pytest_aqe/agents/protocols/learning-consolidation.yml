description: Prune the bank, fit the order of tests again, and show what selection has saved.
steps:
  bank: {run: brain consolidate}
  order: {run: tune}
  history: {run: history, depends_on: [bank, order], when: always}
