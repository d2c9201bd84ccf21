name: gastric_bypass
description: Laparoscopic Roux-en-Y gastric bypass, with its 12 phases and 46 steps.
sources:
  - "Names, hierarchy and optional stages: Lavanchy et al., MultiBypass140, IJCARS 2024."
  - Requirements and durations are estimates from general knowledge, for an operation of about 90 minutes.
  - Model-written. No clinician has reviewed it.

concepts:
  phase:
    - preparation
    - gastric_pouch_creation
    - omentum_division
    - gastrojejunal_anastomosis
    - anastomosis_test
    - jejunal_separation
    - closure_petersen_space
    - jejunojejunal_anastomosis
    - closure_mesenteric_defect
    - cleaning_coagulation
    - disassembling
    - other_intervention
  step:  # In the order of the data set's IDs.
    - {name: null_step, aliases: s0_null_step}
    - {name: cavity_exploration, aliases: s1_cavity_exploration}
    - {name: trocar_placement, aliases: s2_trocar_placement}
    - {name: retractor_placement, aliases: s3_retractor_placement}
    - {name: crura_dissection, aliases: s4_crura_dissection}
    - {name: his_angle_dissection, aliases: s5_his_angle_dissection}
    - {name: horizontal_stapling, aliases: s6_horizontal_stapling}
    - {name: retrogastric_dissection, aliases: s7_retrogastric_dissection}
    - {name: vertical_stapling, aliases: s8_vertical_stapling}
    - {name: gastric_remnant_reinforcement, aliases: s9_gastric_remnant_reinforcement}
    - {name: gastric_pouch_reinforcement, aliases: s10_gastric_pouch_reinforcement}
    - {name: gastric_opening, aliases: s11_gastric_opening}
    - {name: omental_lifting, aliases: s12_omental_lifting}
    - {name: omental_section, aliases: s13_omental_section}
    - {name: adhesiolysis, aliases: s14_adhesiolysis}
    - {name: treitz_angle_identification, aliases: s15_treitz_angle_identification}
    - {name: biliary_limb_measurement, aliases: s16_biliary_limb_measurement}
    - {name: jejunum_opening, aliases: s17_jejunum_opening}
    - {name: gastrojejunal_stapling, aliases: s18_gastrojejunal_stapling}
    - {name: gastrojejunal_defect_closing, aliases: s19_gastrojejunal_defect_closing}
    - {name: mesenteric_opening, aliases: s20_mesenteric_opening}
    - {name: jejunal_section, aliases: s21_jejunal_section}
    - {name: gastric_tube_placement, aliases: s22_gastric_tube_placement}
    - {name: jejunal_clamping, aliases: s23_jejunal_clamping}
    - {name: ink_injection, aliases: s24_ink_injection}
    - {name: visual_assessment, aliases: s25_visual_assessment}
    - {name: gastrojejunal_anastomosis_reinforcement, aliases: s26_gastrojejunal_anastomosis_reinforcement}
    - {name: petersen_space_exposure, aliases: s27_petersen_space_exposure}
    - {name: petersen_space_closing, aliases: s28_petersen_space_closing}
    - {name: biliary_limb_opening, aliases: s29_biliary_limb_opening}
    - {name: alimentary_limb_measurement, aliases: s30_alimentary_limb_measurement}
    - {name: alimentary_limb_opening, aliases: s31_alimentary_limb_opening}
    - {name: jejunojejunal_stapling, aliases: s32_jejunojejunal_stapling}
    - {name: jejunojejunal_defect_closing, aliases: s33_jejunojejunal_defect_closing}
    - {name: jejunojejunal_anastomosis_reinforcement, aliases: s34_jejunojejunal_anastomosis_reinforcement}
    - {name: staple_line_reinforcement, aliases: s35_staple_line_reinforcement}
    - {name: mesenteric_defect_exposure, aliases: s36_mesenteric_defect_exposure}
    - {name: mesenteric_defect_closing, aliases: s37_mesenteric_defect_closing}
    - {name: anastomosis_fixation, aliases: s38_anastomosis_fixation}
    - {name: coagulation, aliases: s39_coagulation}
    - {name: irrigation_aspiration, aliases: s40_irrigation_aspiration}
    - {name: parietal_closure, aliases: s41_parietal_closure}
    - {name: trocar_removal, aliases: s42_trocar_removal}
    - {name: calibration, aliases: s43_calibration}
    - {name: drainage_insertion, aliases: s44_drainage_insertion}
    - {name: specimen_retrieval, aliases: s45_specimen_retrieval}

kinds:
  phase:
    exclusive: true
    order:
      - preparation
      - gastric_pouch_creation
      - omentum_division
      - gastrojejunal_anastomosis
      - anastomosis_test
      - jejunal_separation
      - closure_petersen_space
      - jejunojejunal_anastomosis
      - closure_mesenteric_defect
      - cleaning_coagulation
      - disassembling
  step: {exclusive: true}

workflow:
  preparation:
    duration: 2-8 min
    steps: [cavity_exploration, trocar_placement, retractor_placement]
    extra_steps: [adhesiolysis, gastric_tube_placement, coagulation, irrigation_aspiration]
  gastric_pouch_creation:
    duration: 10-30 min
    steps: [crura_dissection, his_angle_dissection, horizontal_stapling, retrogastric_dissection, vertical_stapling,
            gastric_remnant_reinforcement, gastric_pouch_reinforcement, gastric_opening]
    extra_steps: [gastric_tube_placement, coagulation, irrigation_aspiration]
  omentum_division:
    optional: true
    duration: 1.5-6 min
    steps: [omental_lifting, omental_section]
    extra_steps: [coagulation]
  gastrojejunal_anastomosis:
    duration: 11-28 min
    steps: [treitz_angle_identification, biliary_limb_measurement, jejunum_opening, gastrojejunal_stapling,
            gastrojejunal_defect_closing, gastrojejunal_anastomosis_reinforcement]
    extra_steps: [coagulation, irrigation_aspiration]
  anastomosis_test:
    duration: 1.5-5 min
    steps: [gastric_tube_placement, jejunal_clamping, ink_injection, visual_assessment]
    extra_steps: [retractor_placement, coagulation, irrigation_aspiration]
  jejunal_separation:
    duration: 1.5-6 min
    steps: [mesenteric_opening, jejunal_section]
    extra_steps: [retractor_placement, coagulation, irrigation_aspiration]
  closure_petersen_space:
    optional: true
    duration: 4-12 min
    steps: [petersen_space_exposure, petersen_space_closing]
  jejunojejunal_anastomosis:
    duration: 12-32 min
    steps: [biliary_limb_opening, alimentary_limb_measurement, alimentary_limb_opening, jejunojejunal_stapling,
            jejunojejunal_defect_closing, jejunojejunal_anastomosis_reinforcement, staple_line_reinforcement]
    extra_steps: [coagulation, irrigation_aspiration]
  closure_mesenteric_defect:
    optional: true
    duration: 4-12 min
    steps: [mesenteric_defect_exposure, mesenteric_defect_closing, anastomosis_fixation]
  cleaning_coagulation:
    optional: true
    duration: 1-6 min
    steps: [coagulation, irrigation_aspiration, calibration]
  disassembling:
    duration: 1-6 min
    steps: [parietal_closure, trocar_removal, drainage_insertion, specimen_retrieval]
  other_intervention: {optional: true, anytime: true}

  # Steps without a duration share what remains of their phase's.
  null_step: {optional: true, anytime: true}
  cavity_exploration: {optional: true}
  gastric_remnant_reinforcement: {optional: true}
  gastric_pouch_reinforcement: {optional: true}
  gastrojejunal_stapling: {requires: [gastric_opening, jejunum_opening]}
  gastrojejunal_defect_closing: {duration: 7-20 min}
  gastrojejunal_anastomosis_reinforcement: {optional: true}
  petersen_space_closing: {duration: 3-11 min}
  jejunojejunal_stapling: {requires: [biliary_limb_opening, alimentary_limb_opening]}
  jejunojejunal_defect_closing: {duration: 7-20 min}
  jejunojejunal_anastomosis_reinforcement: {optional: true}
  staple_line_reinforcement: {optional: true}
  mesenteric_defect_closing: {duration: 3-11 min}
  anastomosis_fixation: {optional: true}
  coagulation: {optional: true, repeatable: true}
  irrigation_aspiration: {optional: true, repeatable: true}
  calibration: {optional: true}
  parietal_closure: {optional: true}
  drainage_insertion: {optional: true}
  specimen_retrieval: {optional: true}
