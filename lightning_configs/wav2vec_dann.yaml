# Adapt to a corpus that has no labels (--data.target): each corpus is standardised with its own statistics, an
# adversary hides the corpus from the embedding class by class, and an entropy term sharpens the target's predictions.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 8  # the top layers of this checkpoint serve speech recognition, not emotion
  standardise_per_corpus: true
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
    adversary:
      class_path: ssl_ser.objectives.Adversary
      init_args: {against: corpus, conditional: true, weight: 1.0}
    entropy:
      class_path: ssl_ser.objectives.TargetEntropy
      init_args: {weight: 0.1, optional: true}
data:
  batch_seconds: 160  # half labelled, half target
checkpoints:
  select: last  # validation speakers come from the source, so they cannot show gains on the target
trainer:
  max_epochs: 20
