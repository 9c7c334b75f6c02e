# The most accurate recipe that we know, with the same settings for every corpus.
model:
  encoder:
    checkpoint: openai/whisper-small
  trim_silence: true
  layer_pooling: ssl_ser.models.layer_pooling.JoinedLayers
  objectives:
    emotion:
      class_path: ssl_ser.objectives.RidgeProbe
