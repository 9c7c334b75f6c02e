# The most accurate recipe that we know, with the same settings for every corpus: a linear discriminant on the middle
# layers of Whisper's encoder (a 3 GB download). With --data.target it also teaches itself on the target's audio.
model:
  encoder:
    checkpoint: openai/whisper-medium
    num_layers: 14
  trim_silence: true
  layer_pooling:
    class_path: ssl_ser.models.layer_pooling.JoinedLayers
    init_args: {skip_lowest: 0.4}
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Discriminant
      init_args: {penalty: 0.5, self_training_rounds: 4}
