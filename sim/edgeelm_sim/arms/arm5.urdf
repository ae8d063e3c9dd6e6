<?xml version="1.0"?>
<!-- A desk-top arm of hobby servos. At q = 0 the upper arm is upright and the forearm level. -->
<robot name="arm5">
  <link name="base">
    <collision>
      <origin xyz="0 0 0.025"/>
      <geometry><box size="0.09 0.09 0.05"/></geometry>
    </collision>
  </link>

  <joint name="joint1" type="revolute">
    <parent link="base"/>
    <child link="turret"/>
    <origin xyz="0 0 0.06"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.9" upper="1.9" effort="2.9" velocity="4.7"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.025"/>
      <mass value="0.11"/>
      <inertia ixx="6.35e-05" iyy="6.78e-05" izz="4.15e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.025"/>
      <geometry><box size="0.05 0.045 0.07"/></geometry>
    </collision>
  </link>

  <joint name="joint2" type="revolute">
    <parent link="turret"/>
    <child link="upper_arm"/>
    <origin xyz="0.02 0 0.055"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.7" upper="1.7" effort="2.9" velocity="4.7"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.06"/>
      <mass value="0.11"/>
      <inertia ixx="1.98e-04" iyy="1.88e-04" izz="2.68e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.06"/>
      <geometry><box size="0.03 0.045 0.14"/></geometry>
    </collision>
  </link>

  <joint name="joint3" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 0 0.12"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.6" upper="1.6" effort="2.9" velocity="4.7"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0.065 0 0"/>
      <mass value="0.1"/>
      <inertia ixx="2.44e-05" iyy="1.95e-04" izz="2.04e-04" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0.065 0 0"/>
      <geometry><box size="0.15 0.045 0.03"/></geometry>
    </collision>
  </link>

  <joint name="joint4" type="revolute">
    <parent link="forearm"/>
    <child link="wrist"/>
    <origin xyz="0.135 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.6" upper="1.6" effort="2.9" velocity="4.7"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0.028 0 0"/>
      <mass value="0.08"/>
      <inertia ixx="1.67e-05" iyy="3.00e-05" izz="3.47e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0.028 0 0"/>
      <geometry><box size="0.06 0.04 0.03"/></geometry>
    </collision>
  </link>

  <joint name="joint5" type="revolute">
    <parent link="wrist"/>
    <child link="hand"/>
    <origin xyz="0.06 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-2.7" upper="2.7" effort="2.9" velocity="4.7"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0.045 0 0.005"/>
      <mass value="0.1"/>
      <inertia ixx="2.67e-05" iyy="8.08e-05" izz="8.08e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0.045 0 0.005"/>
      <geometry><box size="0.09 0.04 0.04"/></geometry>
    </collision>
  </link>

  <joint name="flange" type="fixed">
    <parent link="hand"/>
    <child link="tool"/>
    <origin xyz="0.09 0 0"/>
  </joint>
  <link name="tool"/>
</robot>
