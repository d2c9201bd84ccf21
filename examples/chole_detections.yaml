name: chole_detections
description: Cholecystectomy as a detector of five tools and two organs sees it.
sources:
  - 'Class names: the Roboflow "laparoscopy" data set, on Cholec80 frames.'
  - Model-written. No clinician has reviewed it.

concepts:
  instrument: [grasper, hook, irrigator, bag]
  anatomy: [gallbladder, liver]

relations:
  grasper_at_gallbladder: {derive: overlap, members: {instrument: grasper, target: gallbladder}}
  hook_at_gallbladder: {derive: overlap, members: {instrument: hook, target: gallbladder}}
  hook_at_liver: {derive: overlap, members: {instrument: hook, target: liver}}

aliases:
  detector: {Allis: grasper, Forceps: grasper, Cautery: hook, Suction: irrigator}
