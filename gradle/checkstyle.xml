<?xml version="1.0"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
  "https://checkstyle.org/dtds/configuration_1_3.dtd">
<!-- Layout is the formatter's business. These are the checks that find mistakes. -->
<module name="Checker">
  <module name="FileLength"><property name="max" value="500"/></module>
  <!-- Only the library's exported packages must document every public item. -->
  <module name="SuppressionSingleFilter">
    <property name="checks" value="Javadoc"/>
    <property name="files" value="^(?!.*/java/(ferroverbs|netty)/src/main/)|/io/ferroverbs/internal/"/>
  </module>
  <module name="JavadocPackage"/>
  <module name="TreeWalker">
    <module name="AvoidStarImport"/>
    <module name="ConstantName"/>
    <module name="CovariantEquals"/>
    <module name="DefaultComesLast"/>
    <module name="EmptyCatchBlock"/>
    <module name="EmptyStatement"/>
    <module name="EqualsHashCode"/>
    <module name="FallThrough"/>
    <module name="HideUtilityClassConstructor"/>
    <module name="IllegalImport"/>
    <module name="JavadocVariable"><property name="accessModifiers" value="public, protected"/></module>
    <module name="LocalVariableName"/>
    <module name="MemberName"/>
    <module name="MethodName"/>
    <module name="MissingJavadocMethod"><property name="scope" value="protected"/></module>
    <module name="MissingJavadocType"><property name="scope" value="protected"/></module>
    <module name="MissingOverride"/>
    <module name="MissingSwitchDefault"/>
    <module name="ModifierOrder"/>
    <module name="NeedBraces"/>
    <module name="NoFinalizer"/>
    <module name="OneTopLevelClass"/>
    <module name="RedundantImport"/>
    <module name="SimplifyBooleanExpression"/>
    <module name="SimplifyBooleanReturn"/>
    <module name="StringLiteralEquality"/>
    <module name="TypeName"/>
    <module name="UnusedImports"/>
    <module name="UnusedLocalVariable"/>
  </module>
</module>
