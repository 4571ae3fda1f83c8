"""The store of answers, people's weights, crowd sheets and the blind study's votes."""
