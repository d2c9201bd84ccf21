name: cholect50
description: The 100 instrument-verb-target triplets of laparoscopic cholecystectomy in CholecT50 and CholecT45.
sources:
  - "Triplet classes: Nwoye et al., Rendezvous, Medical Image Analysis 2022 (CholecT50)."
  - Model-written. No clinician has reviewed it.

concepts:
  instrument:
    - grasper
    - bipolar
    - hook
    - scissors
    - {name: clipper, aliases: [clip_applier]}
    - irrigator
  verb:
    - grasp
    - retract
    - dissect
    - coagulate
    - clip
    - cut
    - aspirate
    - irrigate
    - pack
    - {name: null_verb, description: The instrument is in view but idle.}
  target:
    - gallbladder
    - cystic_plate
    - cystic_duct
    - cystic_artery
    - cystic_pedicle
    - blood_vessel
    - fluid
    - abdominal_wall_cavity
    - liver
    - adhesion
    - omentum
    - peritoneum
    - gut
    - specimen_bag
    - {name: null_target, description: The instrument acts on nothing.}

relations:  # In the order of the triplet ids, 0 to 99.
  grasper_dissect_cystic_plate: {instrument: grasper, verb: dissect, target: cystic_plate}
  grasper_dissect_gallbladder: {instrument: grasper, verb: dissect, target: gallbladder}
  grasper_dissect_omentum: {instrument: grasper, verb: dissect, target: omentum}
  grasper_grasp_cystic_artery: {instrument: grasper, verb: grasp, target: cystic_artery}
  grasper_grasp_cystic_duct: {instrument: grasper, verb: grasp, target: cystic_duct}
  grasper_grasp_cystic_pedicle: {instrument: grasper, verb: grasp, target: cystic_pedicle}
  grasper_grasp_cystic_plate: {instrument: grasper, verb: grasp, target: cystic_plate}
  grasper_grasp_gallbladder: {instrument: grasper, verb: grasp, target: gallbladder}
  grasper_grasp_gut: {instrument: grasper, verb: grasp, target: gut}
  grasper_grasp_liver: {instrument: grasper, verb: grasp, target: liver}
  grasper_grasp_omentum: {instrument: grasper, verb: grasp, target: omentum}
  grasper_grasp_peritoneum: {instrument: grasper, verb: grasp, target: peritoneum}
  grasper_grasp_specimen_bag: {instrument: grasper, verb: grasp, target: specimen_bag}
  grasper_pack_gallbladder: {instrument: grasper, verb: pack, target: gallbladder}
  grasper_retract_cystic_duct: {instrument: grasper, verb: retract, target: cystic_duct}
  grasper_retract_cystic_pedicle: {instrument: grasper, verb: retract, target: cystic_pedicle}
  grasper_retract_cystic_plate: {instrument: grasper, verb: retract, target: cystic_plate}
  grasper_retract_gallbladder: {instrument: grasper, verb: retract, target: gallbladder}
  grasper_retract_gut: {instrument: grasper, verb: retract, target: gut}
  grasper_retract_liver: {instrument: grasper, verb: retract, target: liver}
  grasper_retract_omentum: {instrument: grasper, verb: retract, target: omentum}
  grasper_retract_peritoneum: {instrument: grasper, verb: retract, target: peritoneum}
  bipolar_coagulate_abdominal_wall_cavity: {instrument: bipolar, verb: coagulate, target: abdominal_wall_cavity}
  bipolar_coagulate_blood_vessel: {instrument: bipolar, verb: coagulate, target: blood_vessel}
  bipolar_coagulate_cystic_artery: {instrument: bipolar, verb: coagulate, target: cystic_artery}
  bipolar_coagulate_cystic_duct: {instrument: bipolar, verb: coagulate, target: cystic_duct}
  bipolar_coagulate_cystic_pedicle: {instrument: bipolar, verb: coagulate, target: cystic_pedicle}
  bipolar_coagulate_cystic_plate: {instrument: bipolar, verb: coagulate, target: cystic_plate}
  bipolar_coagulate_gallbladder: {instrument: bipolar, verb: coagulate, target: gallbladder}
  bipolar_coagulate_liver: {instrument: bipolar, verb: coagulate, target: liver}
  bipolar_coagulate_omentum: {instrument: bipolar, verb: coagulate, target: omentum}
  bipolar_coagulate_peritoneum: {instrument: bipolar, verb: coagulate, target: peritoneum}
  bipolar_dissect_adhesion: {instrument: bipolar, verb: dissect, target: adhesion}
  bipolar_dissect_cystic_artery: {instrument: bipolar, verb: dissect, target: cystic_artery}
  bipolar_dissect_cystic_duct: {instrument: bipolar, verb: dissect, target: cystic_duct}
  bipolar_dissect_cystic_plate: {instrument: bipolar, verb: dissect, target: cystic_plate}
  bipolar_dissect_gallbladder: {instrument: bipolar, verb: dissect, target: gallbladder}
  bipolar_dissect_omentum: {instrument: bipolar, verb: dissect, target: omentum}
  bipolar_grasp_cystic_plate: {instrument: bipolar, verb: grasp, target: cystic_plate}
  bipolar_grasp_liver: {instrument: bipolar, verb: grasp, target: liver}
  bipolar_grasp_specimen_bag: {instrument: bipolar, verb: grasp, target: specimen_bag}
  bipolar_retract_cystic_duct: {instrument: bipolar, verb: retract, target: cystic_duct}
  bipolar_retract_cystic_pedicle: {instrument: bipolar, verb: retract, target: cystic_pedicle}
  bipolar_retract_gallbladder: {instrument: bipolar, verb: retract, target: gallbladder}
  bipolar_retract_liver: {instrument: bipolar, verb: retract, target: liver}
  bipolar_retract_omentum: {instrument: bipolar, verb: retract, target: omentum}
  hook_coagulate_blood_vessel: {instrument: hook, verb: coagulate, target: blood_vessel}
  hook_coagulate_cystic_artery: {instrument: hook, verb: coagulate, target: cystic_artery}
  hook_coagulate_cystic_duct: {instrument: hook, verb: coagulate, target: cystic_duct}
  hook_coagulate_cystic_pedicle: {instrument: hook, verb: coagulate, target: cystic_pedicle}
  hook_coagulate_cystic_plate: {instrument: hook, verb: coagulate, target: cystic_plate}
  hook_coagulate_gallbladder: {instrument: hook, verb: coagulate, target: gallbladder}
  hook_coagulate_liver: {instrument: hook, verb: coagulate, target: liver}
  hook_coagulate_omentum: {instrument: hook, verb: coagulate, target: omentum}
  hook_cut_blood_vessel: {instrument: hook, verb: cut, target: blood_vessel}
  hook_cut_peritoneum: {instrument: hook, verb: cut, target: peritoneum}
  hook_dissect_blood_vessel: {instrument: hook, verb: dissect, target: blood_vessel}
  hook_dissect_cystic_artery: {instrument: hook, verb: dissect, target: cystic_artery}
  hook_dissect_cystic_duct: {instrument: hook, verb: dissect, target: cystic_duct}
  hook_dissect_cystic_plate: {instrument: hook, verb: dissect, target: cystic_plate}
  hook_dissect_gallbladder: {instrument: hook, verb: dissect, target: gallbladder}
  hook_dissect_omentum: {instrument: hook, verb: dissect, target: omentum}
  hook_dissect_peritoneum: {instrument: hook, verb: dissect, target: peritoneum}
  hook_retract_gallbladder: {instrument: hook, verb: retract, target: gallbladder}
  hook_retract_liver: {instrument: hook, verb: retract, target: liver}
  scissors_coagulate_omentum: {instrument: scissors, verb: coagulate, target: omentum}
  scissors_cut_adhesion: {instrument: scissors, verb: cut, target: adhesion}
  scissors_cut_blood_vessel: {instrument: scissors, verb: cut, target: blood_vessel}
  scissors_cut_cystic_artery: {instrument: scissors, verb: cut, target: cystic_artery}
  scissors_cut_cystic_duct: {instrument: scissors, verb: cut, target: cystic_duct}
  scissors_cut_cystic_plate: {instrument: scissors, verb: cut, target: cystic_plate}
  scissors_cut_liver: {instrument: scissors, verb: cut, target: liver}
  scissors_cut_omentum: {instrument: scissors, verb: cut, target: omentum}
  scissors_cut_peritoneum: {instrument: scissors, verb: cut, target: peritoneum}
  scissors_dissect_cystic_plate: {instrument: scissors, verb: dissect, target: cystic_plate}
  scissors_dissect_gallbladder: {instrument: scissors, verb: dissect, target: gallbladder}
  scissors_dissect_omentum: {instrument: scissors, verb: dissect, target: omentum}
  clipper_clip_blood_vessel: {instrument: clipper, verb: clip, target: blood_vessel}
  clipper_clip_cystic_artery: {instrument: clipper, verb: clip, target: cystic_artery}
  clipper_clip_cystic_duct: {instrument: clipper, verb: clip, target: cystic_duct}
  clipper_clip_cystic_pedicle: {instrument: clipper, verb: clip, target: cystic_pedicle}
  clipper_clip_cystic_plate: {instrument: clipper, verb: clip, target: cystic_plate}
  irrigator_aspirate_fluid: {instrument: irrigator, verb: aspirate, target: fluid}
  irrigator_dissect_cystic_duct: {instrument: irrigator, verb: dissect, target: cystic_duct}
  irrigator_dissect_cystic_pedicle: {instrument: irrigator, verb: dissect, target: cystic_pedicle}
  irrigator_dissect_cystic_plate: {instrument: irrigator, verb: dissect, target: cystic_plate}
  irrigator_dissect_gallbladder: {instrument: irrigator, verb: dissect, target: gallbladder}
  irrigator_dissect_omentum: {instrument: irrigator, verb: dissect, target: omentum}
  irrigator_irrigate_abdominal_wall_cavity: {instrument: irrigator, verb: irrigate, target: abdominal_wall_cavity}
  irrigator_irrigate_cystic_pedicle: {instrument: irrigator, verb: irrigate, target: cystic_pedicle}
  irrigator_irrigate_liver: {instrument: irrigator, verb: irrigate, target: liver}
  irrigator_retract_gallbladder: {instrument: irrigator, verb: retract, target: gallbladder}
  irrigator_retract_liver: {instrument: irrigator, verb: retract, target: liver}
  irrigator_retract_omentum: {instrument: irrigator, verb: retract, target: omentum}
  grasper_null_verb_null_target: {instrument: grasper, verb: null_verb, target: null_target}
  bipolar_null_verb_null_target: {instrument: bipolar, verb: null_verb, target: null_target}
  hook_null_verb_null_target: {instrument: hook, verb: null_verb, target: null_target}
  scissors_null_verb_null_target: {instrument: scissors, verb: null_verb, target: null_target}
  clipper_null_verb_null_target: {instrument: clipper, verb: null_verb, target: null_target}
  irrigator_null_verb_null_target: {instrument: irrigator, verb: null_verb, target: null_target}

aliases:
  cholec80-cvs: {cystic_plate: null}  # There it is a CVS criterion, not this target.
